{{- define "confabn.name" -}}
{{- ternary .Release.Name (printf "%s-confabn" .Release.Name) (contains "confabn" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "confabn.labels" -}}
app.kubernetes.io/name: confabn
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "confabn.metadata" -}}
name: {{ include "confabn.name" . }}
labels: {{- include "confabn.labels" . | nindent 2 }}
{{- end }}

{{- define "confabn.grpcPort" -}}
{{- dig "port" 50051 (.Values.settings | default dict) | int | default nil | required "settings.port must be above 0, because the Service needs a fixed port" -}}
{{- end }}

{{- define "confabn.metricsPort" -}}
{{- dig "metrics_port" 9464 (.Values.settings | default dict) | int | default nil | required "settings.metrics_port must be above 0, because the probes need a fixed port" -}}
{{- end }}

{{- /* Converts a Kubernetes quantity, such as 500m or 3Gi, to a number. */}}
{{- define "confabn.parseQuantity" -}}
{{- $factors := dict "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $suffix := regexFind "[a-zA-Z]+$" (toString .) }}
{{- mulf (trimSuffix $suffix (toString .)) (get $factors $suffix | default 1) }}
{{- end }}

{{- /* The server's worker count for these values: "Workers" in docs/operating.md. */}}
{{- define "confabn.workerCount" -}}
{{- $resources := .resources | default dict }}
{{- $cpuLimit := include "confabn.parseQuantity" (dig "limits" "cpu" 0 $resources | default 0) | float64 }}
{{- $cpuRequest := include "confabn.parseQuantity" (dig "requests" "cpu" 0 $resources | default 0) | float64 }}
{{- $cpus := ternary (maxf $cpuLimit $cpuRequest) $cpuLimit (has $cpuLimit (list 0.0 4.0)) | ceil | int }}
{{- $default := ternary (ternary (sub $cpus 1) 1 (gt $cpus 2)) (max 1 (div $cpus 8)) .gpu }}
{{- dig "workers" $default (.settings | default dict) | int }}
{{- end }}

{{- /* The bound on memory under load with these settings, in MiB: "Memory" in docs/operating.md. */}}
{{- define "confabn.memoryUnderLoad" -}}
{{- $mib := 1048576 }}
{{- $request := max (mul 2 (int64 (.max_photo_bytes | default (mul 128 $mib)))) (mul 64 $mib) }}
{{- $pending := int64 (.max_pending_bytes | default (mul 512 $mib)) }}
{{- $decoding := int64 (.max_decoding_bytes | default (mul 2048 $mib)) }}
{{- $parsing := max $request (min (mul .workers $request) (mul 2 $pending)) }}
{{- /* Each worker has its own interpreter, and shared-memory slots for two models. */}}
{{- $workerMebibytes := ternary (mul 300 .workers) 0 (gt (int .workers) 1) }}
{{- add (div (add (mul 2 $pending) (mul 3 $parsing) $decoding) $mib) 512 $workerMebibytes }}
{{- end }}
