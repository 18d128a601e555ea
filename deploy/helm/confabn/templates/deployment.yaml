{{- $settings := dict "token_file" "/secrets/tokens/tokens" "drain_delay" 10 "drain_timeout" 60 }}
{{- if .Values.modelVolume }}
{{- $_ := set $settings "models" "/models" }}
{{- end }}
{{- if .Values.http.enabled }}
{{- $_ := set $settings "http_port" 8080 }}
{{- end }}
{{- if .Values.tls.secret }}
{{- $_ := set $settings "tls_cert" "/secrets/tls/tls.crt" }}
{{- $_ := set $settings "tls_key" "/secrets/tls/tls.key" }}
{{- end }}
{{- if .Values.tls.mutual }}
{{- $_ := required "tls.mutual needs tls.secret" .Values.tls.secret }}
{{- $_ := set $settings "tls_client_ca" "/secrets/tls/ca.crt" }}
{{- end }}
{{- $settings = mergeOverwrite $settings .Values.settings }}
{{- $idle := int64 (.Values.idleMebibytes | default (ternary 4096 2048 .Values.gpu)) }}
{{- $maxMebibytes := add $idle (include "confabn.memoryUnderLoad" (merge (dict "workers" (include "confabn.workerCount" .Values)) $settings)) }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if not (dig "limits" "memory" "" $resources) }}
{{- $resources = merge $resources (dict "requests" (dict "memory" (printf "%dMi" $idle))) }}
{{- $memoryLimit := printf "%dMi" $maxMebibytes }}
{{- if gt (include "confabn.parseQuantity" $resources.requests.memory | float64) (mulf $maxMebibytes 1048576) }}
{{- $memoryLimit = $resources.requests.memory }}
{{- end }}
{{- $resources = merge $resources (dict "limits" (dict "memory" $memoryLimit)) }}
{{- end }}
{{- /* Kubernetes rejects a request above its limit, so the default of 4 yields to the value that was set. */}}
{{- $cpuLimit := dig "limits" "cpu" "" $resources }}
{{- $cpuRequest := dig "requests" "cpu" "" $resources }}
{{- if and $cpuLimit $cpuRequest (gt (include "confabn.parseQuantity" $cpuRequest | float64) (include "confabn.parseQuantity" $cpuLimit | float64)) }}
{{- if eq (toString $cpuRequest) "4" }}
{{- $_ := set $resources.requests "cpu" $cpuLimit }}
{{- else if eq (toString $cpuLimit) "4" }}
{{- $_ := set $resources.limits "cpu" $cpuRequest }}
{{- else }}
{{- fail (printf "resources.requests.cpu=%v must be <= resources.limits.cpu=%v" $cpuRequest $cpuLimit) }}
{{- end }}
{{- end }}
{{- if .Values.gpu }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" 1)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "confabn.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  {{- if .Values.gpu }}
  strategy: # There may be no spare GPU for a surge.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  {{- end }}
  selector:
    matchLabels: {{- include "confabn.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "confabn.labels" . | nindent 8 }}
    spec:
      enableServiceLinks: false # Kubernetes would set CONFABN_PORT to a URL.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add $settings.drain_delay $settings.drain_timeout 10 }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "confabn.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        {{- if .Values.cacheVolume }}
        fsGroup: 10001 # A new volume would otherwise be writable by root alone.
        {{- end }}
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: confabn
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default (printf "%s-%s" .Chart.AppVersion (ternary "cuda" "cpu" .Values.gpu)) }}"
          env:
            - { name: XDG_CACHE_HOME, value: /var/cache }
            {{- range $name, $value := $settings }}
            - name: CONFABN_{{ upper $name }}
              value: {{ toJson $value | trimAll "\"" | quote }}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - name: {{ quote $name }}
              {{- if kindIs "map" $value }}
              valueFrom: {{ toJson $value }}
              {{- else }}
              value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
              {{- end }}
            {{- end }}
          ports:
            - { name: grpc, containerPort: {{ include "confabn.grpcPort" . }} }
            - { name: metrics, containerPort: {{ include "confabn.metricsPort" . }} }
            {{- if .Values.http.enabled }}
            - { name: http, containerPort: {{ $settings.http_port }} }
            {{- end }}
          startupProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            timeoutSeconds: 10
          resources: {{ toJson $resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: cache, mountPath: /var/cache/confabn }
            - { name: tokens, mountPath: /secrets/tokens, readOnly: true }
            {{- if .Values.tls.secret }}
            - { name: tls, mountPath: /secrets/tls, readOnly: true }
            {{- end }}
            {{- if .Values.modelVolume }}
            - { name: models, mountPath: /models, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: cache
          {{- .Values.cacheVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        - name: tokens
          secret: { secretName: {{ .Values.tokenSecret | default (include "confabn.name" .) | quote }} }
        {{- with .Values.tls.secret }}
        - name: tls
          secret: { secretName: {{ quote . }} }
        {{- end }}
        {{- with .Values.modelVolume }}
        - name: models
          {{- toYaml . | nindent 10 }}
        {{- end }}
