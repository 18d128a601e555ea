# Headless, so that a client sees every replica. Behind one address, its calls would stick to one.
apiVersion: v1
kind: Service
metadata: {{- include "confabn.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "confabn.labels" . | nindent 4 }}
  ports:
    - { name: grpc, port: {{ include "confabn.grpcPort" . }}, targetPort: grpc, appProtocol: grpc }
    - { name: metrics, port: {{ include "confabn.metricsPort" . }}, targetPort: metrics }
