{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "confabn.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "confabn.name" . }} }
  minReplicas: {{ .Values.replicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .Values.autoscaling.cpuPercent }} }
    {{- with .Values.autoscaling.pendingPhotos }}
    - type: Pods
      pods:
        metric: { name: confabn_pending_photos }
        target: { type: AverageValue, averageValue: {{ quote . }} }
    {{- end }}
{{- end }}
