{{- if not .Values.tokenSecret }}
{{- /* A cluster answers even an empty list with a map. `helm template` and Argo CD get nothing. */}}
{{- if lookup "v1" "Secret" .Release.Namespace "" }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (include "confabn.name" .) }}
apiVersion: v1
kind: Secret
metadata: {{- include "confabn.metadata" . | nindent 2 }}
data:
  tokens: {{ dig "data" "tokens" (randAlphaNum 40 | b64enc) $existing | quote }}
{{- else }}
# Rendered without cluster access, where a generated token would replace the one that clients use.
# The pods wait until you create the Secret:
#   kubectl create secret generic -n {{ .Release.Namespace }} {{ include "confabn.name" . }} --from-literal=tokens="$(openssl rand -hex 20)"
{{- end }}
{{- end }}
