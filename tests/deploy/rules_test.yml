rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: A healthy server with some broken photos raises nothing
    interval: 1m
    input_series:
      - { series: 'confabn_model_info{model="m", engine="cuda-fp16"}', values: 1x90 }
      - { series: 'confabn_model_load_failing{model="m"}', values: 0x90 }
      - { series: 'confabn_photos_total{outcome="graded"}', values: 0+100x90 }
      - { series: 'confabn_photos_total{outcome="photo_truncated"}', values: 0+50x90 }
      - { series: 'confabn_photos_total{outcome="overloaded"}', values: 7x90 }
      - { series: confabn_pending_photos, values: 10x90 }
      - { series: confabn_pending_photos_limit, values: 256x90 }
      - { series: 'confabn_levels_total{model="m", level="a"}', values: 0+70x90 }
      - { series: 'confabn_levels_total{model="m", level="b"}', values: 0+30x90 }
      - { series: 'confabn_card_level_ratio{model="m", level="a"}', values: 0.8x90 }
      - { series: 'confabn_card_level_ratio{model="m", level="b"}', values: 0.2x90 }
      - { series: 'confabn_confidence_sum{model="m"}', values: 0+55x90 }
      - { series: 'confabn_card_confidence{model="m"}', values: 0.6x90 }
      - { series: 'confabn_reviews_total{model="m"}', values: 0+40x90 }
      - { series: 'confabn_card_review_ratio{model="m"}', values: 0.3x90 }
      - { series: 'confabn_review_reasons_total{model="m", reason="unfamiliar"}', values: 0+5x90 }
      - { series: 'confabn_review_reasons_total{model="m", reason="blurred"}', values: 0+30x90 }
      - { series: 'confabn_workers', values: 4x74 3 4x15 }
      - { series: 'confabn_workers_limit', values: 4x90 }
      - { series: 'confabn_process_restarts_total{role="worker"}', values: 0x74 1x15 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 80m, exp_samples: [] }

  - name: Each fault raises its alert, but a small sample raises no drift alert
    interval: 1m
    input_series:
      - { series: 'confabn_model_load_failing{model="m"}', values: 1x90 }
      - { series: 'confabn_photos_total{outcome="graded"}', values: 0+100x90 }
      - { series: 'confabn_photos_total{outcome="output_not_finite"}', values: 0+5x90 }
      - { series: 'confabn_photos_total{outcome="overloaded"}', values: 0+5x90 }
      - { series: 'confabn_request_duration_seconds_bucket{method="Grade", code="OK", le="2.5"}', values: 0+50x90 }
      - { series: 'confabn_request_duration_seconds_bucket{method="Grade", code="OK", le="5.0"}', values: 0+100x90 }
      - { series: 'confabn_request_duration_seconds_bucket{method="Grade", code="OK", le="+Inf"}', values: 0+100x90 }
      - { series: 'confabn_levels_total{model="m", level="a"}', values: 0+30x90 }
      - { series: 'confabn_levels_total{model="m", level="b"}', values: 0+70x90 }
      - { series: 'confabn_card_level_ratio{model="m", level="a"}', values: 0.8x90 }
      - { series: 'confabn_card_level_ratio{model="m", level="b"}', values: 0.2x90 }
      - { series: 'confabn_confidence_sum{model="m"}', values: 0+30x90 }
      - { series: 'confabn_card_confidence{model="m"}', values: 0.6x90 }
      - { series: 'confabn_levels_total{model="quiet", level="a"}', values: 0+1x90 }
      - { series: 'confabn_card_level_ratio{model="quiet", level="a"}', values: 0.1x90 }
      - { series: 'confabn_reviews_total{model="m"}', values: 0+60x90 }
      - { series: 'confabn_card_review_ratio{model="m"}', values: 0.3x90 }
      - { series: 'confabn_review_reasons_total{model="m", reason="unfamiliar"}', values: 0+30x90 }
      - { series: 'confabn_reviews_total{model="quiet"}', values: 0+1x90 }
      - { series: 'confabn_card_review_ratio{model="quiet"}', values: 0.3x90 }
      - { series: 'confabn_review_reasons_total{model="quiet", reason="unfamiliar"}', values: 0+1x90 }
      - { series: 'confabn_workers', values: 3x90 }
      - { series: 'confabn_workers_limit', values: 4x90 }
      - { series: 'confabn_process_restarts_total{role="engine"}', values: 0+1x90 }
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="ConfabnNoModelServed"}', value: 1 }
          - { labels: '{alertname="ConfabnErrors"}', value: 1 }
          - { labels: '{alertname="ConfabnSlow"}', value: 1 }
          - { labels: '{alertname="ConfabnSaturated"}', value: 1 }
          - { labels: '{alertname="ConfabnModelLoadFailed", model="m"}', value: 1 }
          - { labels: '{alertname="ConfabnConfidenceDrift", model="m"}', value: 1 }
          - { labels: '{alertname="ConfabnLevelMixDrift", model="m"}', value: 1 }
          - { labels: '{alertname="ConfabnReviewRateHigh", model="m"}', value: 1 }
          - { labels: '{alertname="ConfabnUnfamiliarPhotos", model="m"}', value: 1 }
          - { labels: '{alertname="ConfabnWorkersMissing"}', value: 1 }
          - { labels: '{alertname="ConfabnProcessRestarting"}', value: 1 }

  - name: A GPU engine that fell back is a warning
    interval: 1m
    input_series:
      - { series: 'confabn_model_info{model="m", engine="cuda-fp16-no-graphs"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="ConfabnGpuWithoutGraphs", model="m"}', value: 1 }

  - name: Each slow method raises ConfabnSlow, even beside many fast calls
    interval: 1m
    input_series:
      - { series: 'confabn_request_duration_seconds_bucket{method="Grade", code="OK", le="2.5"}', values: 0+100000x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="Grade", code="OK", le="5.0"}', values: 0+100000x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="Grade", code="OK", le="+Inf"}', values: 0+100000x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="GradeBatch", code="OK", le="2.5"}', values: 0+0x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="GradeBatch", code="OK", le="5.0"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="GradeBatch", code="OK", le="+Inf"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="HttpGrade", code="OK", le="2.5"}', values: 0+50x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="HttpGrade", code="OK", le="5.0"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="HttpGrade", code="OK", le="+Inf"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="HttpInfer", code="OK", le="2.5"}', values: 0+50x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="HttpInfer", code="OK", le="5.0"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="HttpInfer", code="OK", le="+Inf"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="ModelInfer", code="OK", le="2.5"}', values: 0+50x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="ModelInfer", code="OK", le="5.0"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="ModelInfer", code="OK", le="+Inf"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="GradeStream", code="OK", le="2.5"}', values: 0+50x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="GradeStream", code="OK", le="5.0"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="GradeStream", code="OK", le="+Inf"}', values: 0+100x30 }
    promql_expr_test:
      - expr: count by (method) (ALERTS{alertname="ConfabnSlow", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{method="HttpGrade"}', value: 1 }
          - { labels: '{method="HttpInfer"}', value: 1 }
          - { labels: '{method="ModelInfer"}', value: 1 }
          - { labels: '{method="GradeStream"}', value: 1 }

  - name: Batches raise ConfabnSlow above 30 s
    interval: 1m
    input_series:
      - { series: 'confabn_request_duration_seconds_bucket{method="GradeBatch", code="OK", le="30.0"}', values: 0+50x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="GradeBatch", code="OK", le="60.0"}', values: 0+100x30 }
      - { series: 'confabn_request_duration_seconds_bucket{method="GradeBatch", code="OK", le="+Inf"}', values: 0+100x30 }
    promql_expr_test:
      - expr: count by (method) (ALERTS{alertname="ConfabnSlow", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{method="GradeBatch"}', value: 1 }
