# Keys with underscores belong to Callgate's own configuration (docs/configuration.md and
# docs/tenants.md). Keys in camelCase belong to the chart (docs/kubernetes.md).

# The models to serve. The engine is vllm unless a model says otherwise. For example:
#   - {model: Qwen/Qwen3-32B, tensor_parallel_size: 2}
#   - {model: Qwen/Qwen3-8B, adapters: [{name: sql, path: acme/sql-lora}]}
#   - {model: sentence-transformers/all-MiniLM-L6-v2}
models: []
# Names that share requests among models, or fall back on others (docs/routes.md). For example:
#   - {name: prod, targets: [{model: coder, weight: 90}, {model: coder-next, weight: 10}]}
routes: []

# Who may use the models. Give the digest of each key, as `callgate keys new` prints it.
tenants: []
admin_keys: []
api_keys: []

# How long a replica that is being stopped may take to finish its streams.
drain_timeout_s: 600
# How long stored responses are kept, and how much room they may take (docs/api.md).
stored_responses: {}
# The same for the tokens that `exact_history` remembers (docs/tokens.md).
exact_histories: {}
# The database for usage, budgets, issued keys, captures and batches (docs/database.md). Give the
# URL of your own PostgreSQL here or in existingSecrets.database, or set postgresql.enabled.
# With none of them, those features say that they need one.
database: ""
# How long the database keeps what, such as {requests_days: 90}.
retention: {}
# Whether to keep prompts and raw output of requests that have no tenant (docs/debugging.md).
capture: false
# An OpenTelemetry collector for traces, such as http://collector:4318.
otlp_endpoint: ""

# The routers' settings. The default is replicas: {min: 2, max: 8}. Your own `replicas` replaces
# all of that, so give both min and max.
# To allow calls from web pages, set cors: {allowed_origins: [...]}.
router: {}
# The name of a Secret with tls.crt and tls.key. If it is set, the routers serve HTTPS themselves.
tlsSecret: ""

# The images built from k8s/Dockerfile. An empty tag means the chart's version.
# To pin an image by its digest, end the repository with that digest.
images:
  router: {repository: callgate-router, tag: ""}
  engine: {repository: callgate-engine, tag: ""}
  pullPolicy: IfNotPresent
  pullSecrets: []  # Such as [{name: registry}].

# head, routerPods and each of engineGroups also take these keys: nodeSelector, tolerations,
# affinity, priorityClassName, runtimeClassName, schedulerName, serviceAccountName, labels,
# annotations, env, initContainers and securityContext.

# Ray's head pod, which serves no requests.
head:
  resources: {requests: {cpu: 1, memory: 4Gi}}
  # Keep Ray's state in Valkey, so that serving goes on while the head restarts.
  # This needs valkey.storage.size or valkey.external.
  faultTolerance: false

# Each of these pods runs one router.
routerPods:
  resources: {requests: {cpu: 1, memory: 4Gi}}

# One group of engine pods for each kind of node. A model runs in the group that its key `group`
# names, or else in the first that it fits.
# Besides its name, a group takes these keys:
#   gpusPerPod      Default: as many as the largest model needs, up to 8. Use 0 for CPU pods.
#   accelerator     A name such as H100. A model with an accelerator_type runs only in a group
#                   whose accelerator is the same.
#   minPods         Default: 0.
#   maxPods         Default: 8.
#   cpus            Default: 4 for each GPU.
#   memoryGi        Default: 32 for each GPU, plus the host_cache_gb of the replicas that fit a pod.
#   sharedMemoryGi  Default: 1, plus 4 for each GPU, plus that host_cache_gb. It counts towards memoryGi.
#   diskGi          How much of the node's disk to request. The weights are stored there unless
#                   there is a modelCache.
#   gpuResource     Default: nvidia.com/gpu.
#   image           Default: images.engine.
#   extraResources  Such as {rdma/ib: 1} for InfiniBand, which also needs
#                   securityContext: {capabilities: {add: [IPC_LOCK]}}.
engineGroups:
  - name: gpu

# The names of your own Secrets, to use instead of those that the chart creates.
# Each comment gives the key that the Secret must have.
existingSecrets:
  tenants: ""  # tenants.yaml: a file with tenants, admin_keys and api_keys
  ray: ""      # auth_token: Ray's authentication token
  hub: ""      # token: a Hugging Face token
  valkey: ""   # password: Valkey's password
  test: ""     # key: a tenant's key, for `helm test`
  database: ""    # url: the URL of your own PostgreSQL, with its password
  postgresql: ""  # password: the password for the chart's PostgreSQL
# A Hugging Face token for gated models, if you do not use existingSecrets.hub.
hubToken: ""

# A volume for downloaded models that all pods share. Set existingClaim to use your own claim, or
# size to have the chart create a ReadWriteMany one. With neither, each pod downloads its own copy.
modelCache:
  existingClaim: ""
  size: ""
  storageClassName: ""

# The store through which routers share limits and stored responses.
valkey:
  # HOST:PORT of your own standalone Valkey or Redis. If it is empty, the chart runs a Valkey.
  external: ""
  tls: false
  image: valkey/valkey:8.1
  resources: {requests: {cpu: 250m, memory: 2Gi}, limits: {memory: 2Gi}}
  maxMemory: 1500mb
  # Set a size to keep Valkey's data when its pod is replaced.
  storage: {size: "", storageClassName: ""}

# A small PostgreSQL of the chart's own: one pod, with no backups.
postgresql:
  enabled: false
  image: postgres:18
  resources: {requests: {cpu: 500m, memory: 1Gi}}
  storage: {size: 50Gi, storageClassName: ""}

service: {type: ClusterIP, port: 8000, annotations: {}}
ingress: {enabled: false, className: "", host: "", tlsSecret: "", annotations: {}}
gateway: {enabled: false, parentRefs: [], hostnames: []}
# The timeout of the nginx Ingress or the Gateway route. It should cover the longest stream.
streamTimeoutSeconds: 3600
# How long an evicted pod may keep serving while its replicas start elsewhere.
replacementSeconds: 900

networkPolicy:
  enabled: true
  # The peers that may reach the API. An empty list admits everyone.
  clients: []
  # The peers that may reach the metrics ports.
  monitoring:
    - namespaceSelector: {}
      podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
  # The peers that may reach the head's dashboard port, as the KubeRay operator must.
  operator:
    - namespaceSelector: {}
      podSelector:
        matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [kuberay-operator, kuberay]}]

monitoring:
  # Whether to create a PodMonitor and a PrometheusRule: true, false, or auto to create them if
  # the cluster has their CRDs.
  prometheusOperator: auto
  # The labels by which your Prometheus selects those two objects.
  labels: {}
  # Whether to create a ConfigMap of dashboards, and the labels by which Grafana's sidecar finds it.
  dashboards: true
  dashboardLabels: {grafana_dashboard: "1"}

# These three are added to every Ray pod.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# More manifests. An object is installed as it is, and a string is rendered as a Helm template.
extraObjects: []
