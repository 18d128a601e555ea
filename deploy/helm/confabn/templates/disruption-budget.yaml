apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "confabn.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "confabn.labels" . | nindent 6 }}
