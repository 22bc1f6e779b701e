# Install one release in each namespace: the namespace is the trust boundary.

crds:
  # The CRD belongs to the whole cluster. Turn this off for every release but the first.
  install: true

# The label whose value names a pod's pool. Change it to adopt pods that you already run.
poolLabel: promote.dev/pool

imagePullSecrets: []

# For every object of the release, and every pod.
commonLabels: {}
commonAnnotations: {}

# Turn this off where the cluster gives pods their user and group ids, as OpenShift does.
fixedUserIds: true

# Keeps sandboxes away from Redis, and from all of the harness but its model gateway, if the
# cluster's network plugin enforces them.
networkPolicies: true

# The registries from which the operator fetches bundles. See docs/registries.md.
oci:
  # Hosts, each with or without the start of a path: registry.example.com/team. None by default.
  allowedRegistries: []
  # Those of them that speak plain HTTP.
  insecureRegistries: []
  # The token servers and the storage to which they send the operator, such as *.storage.example.com.
  otherHosts: []
  # Secrets of the type kubernetes.io/dockerconfigjson. The operator can read no others.
  pullSecrets: []
  # A PEM certificate authority, a proxy's URL, and the hosts that are reached without it.
  ca: ""
  proxy: ""
  noProxy: ""

verify:
  # With any key here, only a revision that cosign has signed with one of them may run. Each is the
  # text of a cosign.pub, or { name, key }. See docs/signing.md.
  publicKeys: []
  # Lets an upgrade take the last key away. It has no effect while there is one.
  allowUnsigned: false

operator:
  # scripts/images builds and pushes the four images, and writes the values that name them.
  image: promote-operator:0.3.0
  replicas: 2
  logLevel: info
  # How long the standby waits for a leader that has died.
  leaseSeconds: 15
  # How long a revision past revisionHistoryLimit must be unused before it retires. One that no
  # leaf has used retires after two minutes.
  retireAfterSeconds: 3600
  # The largest bundle takes it to about 370 MiB. The limit also allows for two such bundles being
  # fetched from a registry, each of which is held compressed.
  resources:
    requests: { cpu: 50m, memory: 256Mi }
    limits: { memory: 1536Mi }

  # From here on, the values are also those of harness, redis, relay, sandbox and each pool.
  # For the Deployment or StatefulSet, and for its pods.
  labels: {}
  annotations: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # One without a labelSelector counts this workload's pods. If there is none, the operator and the
  # harness prefer a node for each replica.
  topologySpreadConstraints: []
  priorityClassName: ""
  # Such as gvisor or kata.
  runtimeClassName: ""
  # For the pod, and for its container. Both go on top of what the restricted level asks for.
  podSecurityContext: {}
  securityContext: {}
  # { maxUnavailable: 1 }, or a percentage, makes a drain wait until evicted pods are replaced. It is
  # off because they cannot be replaced on a cluster with one node.
  disruptionBudget: {}

harness:
  image: promote-harness:0.3.0
  replicas: 2
  logLevel: info
  # A Secret with the key `token`, of 16 characters or more. Generated if left empty, as for Redis.
  existingSecret: ""
  # The leaves of one pool that a replica runs at once.
  concurrency: 32
  # How many leaves may wait for one pool. More are refused.
  maxWaiting: 50000
  # For an envelope that sets none.
  maxTurns: 100
  timeoutSeconds: 1800
  keepResultsSeconds: 86400
  # How long a replica may be silent before its leaves and pods are taken from it.
  leaseSeconds: 30
  # How long running leaves may go on when a replica is shut down. It exits as soon as they have
  # ended, and no leaf runs for longer than this default.
  drainSeconds: 86400
  # For the model's provider, such as AWS_REGION. None of it reaches a sandbox.
  env: []
  envFrom: []
  # Such as eks.amazonaws.com/role-arn.
  serviceAccountAnnotations: {}
  # A leaf of the largest bundle takes it to about 300 MiB. The limit allows for many leaves that end
  # at once with the largest outputs.
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []

# The harness tells this URL of what has ended, in signed requests. docs/usage.md has an example.
webhook:
  url: ""
  # A Secret with the key `secret`: whsec_ and 24 or more random bytes in base64.
  existingSecret: ""
  events: [leaf.ended, run.ended]

# The pods of detached and scheduled workflow runs, which run their users' scripts.
runs:
  # The image promote-cli. Without it, the harness refuses to detach or schedule a run.
  image: ""
  # How long an ended run's journal and result are kept.
  keepSeconds: 604800
  # How long a run may be without a pod before it fails.
  startSeconds: 900
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  # Where a script may connect, besides the harness. Default: sandbox.egress.
  egress: []

# docs/models.md has examples. Until there is a key, every leaf is refused with the reason.
model:
  provider: anthropic
  # A Secret with the key `apiKey`, read at the harness's start. Default: promote-model, which may
  # be made later, and is followed as it changes.
  existingSecret: ""
  # For a gateway. `api` is needed only with a provider that Pi does not know.
  baseUrl: ""
  api: ""
  # $NAME in a value is that variable of harness.env.
  headers: {}
  # A PEM certificate authority, and a proxy's URL.
  ca: ""
  proxy: ""
  default: sonnet
  # What `model:` means in a command, an agent or an envelope. docs/models.md has the other aliases.
  aliases:
    haiku: claude-haiku-5-5
    sonnet: claude-sonnet-5-6
    opus: claude-opus-5-6
  # From an id that Pi does not know, such as an inference profile's ARN, to the model behind it.
  sameAs: {}
  # By model id: {input, output, cacheRead, cacheWrite}, in US dollars for a million tokens.
  prices: {}
  # The limits of models that Pi does not know.
  contextWindow: 200000
  maxTokens: 16384

# Limits on model calls, in US dollars or `unlimited`. docs/models.md says how they are counted.
spending:
  # For a leaf and its subagents, unless its envelope sets a limit.
  leafUsd: 25
  # The most that an envelope may set: for a leaf, and for all the leaves of a workflow run.
  maxLeafUsd: 250
  maxRunUsd: unlimited
  # For all leaves together, from midnight UTC.
  dayUsd: unlimited
  # How many tokens of a model without a price count as a dollar.
  unpricedTokensPerUsd: 200000

redis:
  image: redis:8
  # Keeps this installation's keys apart from others in the same Redis. Default: promote:<namespace>
  keyPrefix: ""
  # Secrets with the key `password`: one for the services, and one for pushers, which reaches only
  # the bundle keys. Each is generated if left empty. Set both where the chart is rendered without
  # cluster access (Argo CD, `helm template`), or every render makes new passwords.
  existingSecret: ""
  existingPushSecret: ""
  # What this installation may use, also of an external Redis: half for bundles, and a fifth for
  # results. Keep it at half the memory limit, and at half the volume's size.
  maxmemory: 2gb
  # How long a bundle stays that no resource names, such as one from `push --no-apply`.
  keepUnnamedSeconds: 86400
  persistence:
    enabled: true
    size: 4Gi
    # Needed on a cluster with no default StorageClass, such as a new one on EKS.
    storageClass: ""
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 4Gi }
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

# The pod through which laptops reach an external Redis. It runs the operator's image, and has the
# operator's nodeSelector and tolerations unless it is given its own.
relay:
  resources:
    requests: { cpu: 10m, memory: 32Mi }
    limits: { memory: 256Mi }

# The defaults of every pool.
sandbox:
  image: promote-sandbox:0.3.0
  replicas: 3
  # With maxReplicas a pool is elastic, and `replicas` is not used. docs/pools.md has examples.
  # minReplicas: 0
  # maxReplicas: 30
  # How long an elastic pool keeps a pod that it no longer needs.
  quietSeconds: 300
  # `external` leaves an elastic pool's scale to an autoscaler of your own.
  scaledBy: operator
  # Above 1, leaves of one bundle share /tmp, ports and memory, and can disturb one another.
  leavesPerPod: 1
  # How long a pod that is deleted or evicted may wait for its leaves. An idle one goes at once.
  drainSeconds: 86400
  cacheSize: 2Gi
  workspaceSize: 10Gi
  resources:
    requests: { cpu: 10m, memory: 64Mi }
    limits: { memory: 2Gi }
  # For the two containers that make and write the cache.
  cacheResources:
    requests: { cpu: 1m, memory: 8Mi }
    limits: { memory: 256Mi }
  cacheSecurityContext: {}
  nodeSelector: {}
  tolerations: []
  # As in a container. Every leaf of the pool can read them; what comes from a Secret is masked.
  env: []
  envFrom: []
  # Tokens that git offers to one server each: {url, secret, key: token, username: x-access-token}.
  gitCredentials: []
  # Runs in each checkout before the agent, such as `npm ci`. See docs/repositories.md.
  setup:
    command: ""
    # Folders in the home, such as ~/.npm, that a pod keeps for the command's next run.
    caches: []
    timeoutSeconds: 600
  # NetworkPolicy rules. These allow DNS, and the web and ssh on public addresses. The way to the
  # model gateway is added to whatever is here.
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - ports: [{ port: 22 }, { port: 80 }, { port: 443 }]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]

# A Deployment for each key. A pool may override anything under `sandbox`.
pools:
  default: {}
