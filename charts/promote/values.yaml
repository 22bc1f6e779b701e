# Install one release in each namespace: the namespace is the trust boundary.

crds:
  # The CRD belongs to the whole cluster. Turn this off for every release but the first.
  install: true

# The label whose value names a pod's pool. Change it to adopt pods that you already run.
poolLabel: promote.dev/pool

imagePullSecrets: []

operator:
  # Build this from images/operator.Dockerfile, and push it to your registry.
  image: promote-operator:0.1.0
  replicas: 2
  logLevel: info
  # How long the standby waits for a leader that has died.
  leaseSeconds: 15
  # How long a revision past revisionHistoryLimit must be unused before it retires.
  retireAfterSeconds: 3600
  # Verifying a bundle holds it in memory, so the limit allows for two of the largest.
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 1536Mi }
  nodeSelector: {}
  tolerations: []

redis:
  image: redis:8
  # Keeps this installation's keys apart from others in the same Redis. Default: promote:<namespace>
  keyPrefix: ""
  # Secrets with the key `password`: one for the services, and one for pushers, which reaches only
  # the bundle keys. Each is generated if left empty. Set both where the chart is rendered without
  # cluster access (Argo CD, `helm template`), or every render makes new passwords.
  existingSecret: ""
  existingPushSecret: ""
  # When this is reached, pushes fail; nothing is evicted. Keep it at half the memory limit.
  maxmemory: 1gb
  persistence:
    enabled: true
    size: 4Gi
    storageClass: ""
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  # Set `host` to use your own Redis (6.2 or later), with both Secrets above.
  external:
    host: ""
    port: 6379
    username: default
    pushUsername: pusher
    tls: false
    # A PEM certificate authority, if the server's is not a public one.
    ca: ""

# The defaults of every pool.
sandbox:
  # Build this from images/sandbox.Dockerfile, and push it to your registry.
  image: promote-sandbox:0.1.0
  replicas: 3
  cacheSize: 2Gi
  workspaceSize: 10Gi
  resources:
    requests: { cpu: 10m, memory: 64Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []

# A Deployment for each key. A pool may override anything under `sandbox`.
pools:
  default: {}
