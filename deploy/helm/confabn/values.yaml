image:
  # Build the Dockerfile and push it to a registry of your own.
  repository: localhost/confabn
  # By default the chart's appVersion, with -cuda or -cpu.
  tag: ""
  pullSecrets: []

# Each replica has one GPU, unless resources.limits sets nvidia.com/gpu.
# Set this to false to serve on CPUs.
gpu: true
# k3s and RKE2 give a pod its GPU only under a runtime class, which they call nvidia.
runtimeClassName: ""
replicas: 2

# With a GPU, decoding limits throughput, and the worker count follows the CPU limit.
# A CPU limit below 4 lowers the default request, and a request above 4 raises the default limit.
# Unless memory is set here, the request is idleMebibytes, and the limit adds the server's bound on
# memory under load.
resources:
  requests: { cpu: "4" }
  limits: { cpu: "4" }

# The idle server's memory, with headroom for a model reload. By default 4096 with a GPU, else 2048.
# Raise it for many or large models.
idleMebibytes: 0

# A volume of .pt files, such as {persistentVolumeClaim: {claimName: models}}.
# Without one, the bundled models serve. With several, also set settings.default_model.
modelVolume: {}

# A volume for the cache of models converted for the CPU. Without one, the cache lasts as long as the
# pod. Anyone who can write to it can change the server's results.
cacheVolume: {}

# Serves POST /v1/grade and the Open Inference Protocol's REST form, as the Service NAME-http.
http:
  enabled: false
  port: 8080

# A Secret whose key `tokens` has one bearer token per line. Without one, `helm install` creates a
# token. Under `helm template` or Argo CD it can't be kept, so create the Secret yourself.
tokenSecret: ""

tls:
  # A Secret with tls.crt and tls.key.
  secret: ""
  # Also requires a client certificate from the authority in that Secret's ca.crt.
  mutual: false

# Any other settings, such as {workers: 8, max_streams: 500}.
settings: {}

# Other environment variables, such as {OTEL_EXPORTER_OTLP_ENDPOINT: "http://collector:4317"}.
# A map is a valueFrom, such as {secretKeyRef: {name: otel, key: headers}}.
env: {}

autoscaling:
  enabled: false
  maxReplicas: 8
  # The target mean of confabn_pending_photos. This needs a custom metrics adapter, such as
  # prometheus-adapter. Set it to 0 to scale on CPU alone.
  pendingPhotos: 32
  cpuPercent: 75

serviceMonitor:
  enabled: false
  labels: {}

nodeSelector: {}
tolerations: []
