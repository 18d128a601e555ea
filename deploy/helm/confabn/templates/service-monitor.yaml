{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "confabn.name" . }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{- include "confabn.labels" . | nindent 6 }}
  endpoints:
    - { port: metrics, interval: 15s }
{{- end }}
