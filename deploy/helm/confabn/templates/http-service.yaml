{{- if .Values.http.enabled }}
# HTTP clients don't balance over several addresses, so this Service has a cluster IP.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "confabn.name" . }}-http
  labels: {{- include "confabn.labels" . | nindent 4 }}
spec:
  selector: {{- include "confabn.labels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.http.port }}
      targetPort: http
      appProtocol: {{ if .Values.tls.secret }}https{{ else }}http{{ end }}
{{- end }}
