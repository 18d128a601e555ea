groups:
  - name: confabn-service
    rules:
      - alert: ConfabnNoModelServed
        expr: absent(confabn_model_info)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica is serving a model. Check that they run, and read their logs.

      # An invalid photo is not a server error.
      - alert: ConfabnErrors
        expr: |
          sum(rate(confabn_photos_total{outcome=~"internal|output_not_finite|engine_failed"}[5m]))
            / sum(rate(confabn_photos_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 1% of photos fail through the server's fault. Read its log.

      # Per method, so that many fast calls of one method can't hide another's slow ones. A
      # GradeBatch call's duration grows with its photo count, so its threshold is higher.
      - record: method:confabn_request_duration_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (le, method) (
            rate(confabn_request_duration_seconds_bucket{code="OK"}[5m])))

      - alert: ConfabnSlow
        expr: |
          method:confabn_request_duration_seconds:p99_5m{method!="GradeBatch"} > 2.5
            or method:confabn_request_duration_seconds:p99_5m > 30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The p99 latency of {{ $labels.method }} is {{ $value | humanizeDuration }}. See which stage is slow."

      - alert: ConfabnSaturated
        expr: |
          avg(avg_over_time(confabn_pending_photos[5m]) / confabn_pending_photos_limit) > 0.8
            or sum(rate(confabn_photos_total{outcome=~"overloaded|too_many_streams"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The servers are nearly full, or refusing work. Add replicas.

      - alert: ConfabnWorkersMissing
        expr: confabn_workers < confabn_workers_limit
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs fewer workers than configured. Read its log."

      - alert: ConfabnProcessRestarting
        expr: increase(confabn_process_restarts_total[15m]) > 2.5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.role }} processes of {{ $labels.instance }} keep restarting. Read its log, and check its memory limit."

      - alert: ConfabnModelLoadFailed
        expr: max by (model) (confabn_model_load_failing) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The file of {{ $labels.model }} can't be loaded. The log says why."

      - alert: ConfabnGpuWithoutGraphs
        expr: count by (model) (confabn_model_info{engine=~".*-no-graphs"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} runs without CUDA graphs, and so slower. The log says why."

  # Drift is measured over six hours and at least 500 photos, as one bridge is never typical.
  - name: confabn-drift
    rules:
      - record: model:confabn_graded:increase6h
        expr: sum by (model) (increase(confabn_levels_total[6h]))

      - alert: ConfabnConfidenceDrift
        expr: |
          abs(
            sum by (model) (increase(confabn_confidence_sum[6h]))
              / (model:confabn_graded:increase6h >= 500)
            - avg by (model) (confabn_card_confidence)
          ) > 0.15
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The confidence of {{ $labels.model }} has left its card's. Look at recent photos."

      # The fraction of photos that would have to change level to give the card's mix.
      - alert: ConfabnLevelMixDrift
        expr: |
          sum by (model) (abs(
            sum by (model, level) (increase(confabn_levels_total[6h]))
              / on (model) group_left () (model:confabn_graded:increase6h >= 500)
            - avg by (model, level) (confabn_card_level_ratio)
          )) / 2 > 0.25
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The level mix of {{ $labels.model }} has left its card's. Look at recent photos."

      - alert: ConfabnReviewRateHigh
        expr: |
          sum by (model) (increase(confabn_reviews_total[6h]))
              / (model:confabn_graded:increase6h >= 500)
            - avg by (model) (confabn_card_review_ratio) > 0.2
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The review rate of {{ $labels.model }} is over 0.2 above its card's. See the review reasons."

      # Calibration aims to flag 1.5% of ordinary photos.
      - alert: ConfabnUnfamiliarPhotos
        expr: |
          sum by (model) (increase(confabn_review_reasons_total{reason="unfamiliar"}[6h]))
            / (model:confabn_graded:increase6h >= 500) > 0.2
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Over 20% of photos are unfamiliar to {{ $labels.model }}. Check the camera, or adapt the model."
