# Keys with underscores are those of Callgate's configuration. The others are the chart's.

models: []  # - {model: Qwen/Qwen3-32B, tensor_parallel_size: 2}. The engine is vllm unless a model says otherwise.
tenants: []
admin_keys: []
api_keys: []
drain_timeout_s: 600
stored_responses: {}
otlp_endpoint: ""

router: {}  # replicas: {min: 2, max: 8} unless it is given.

images:  # Built from k8s/Dockerfile. An empty tag is the chart's version. A repository may end in a digest.
  router: {repository: callgate-router, tag: ""}
  engine: {repository: callgate-engine, tag: ""}
  pullPolicy: IfNotPresent
  pullSecrets: []

# The head, routerPods and each of engineGroups also take nodeSelector, tolerations, affinity, priorityClassName,
# runtimeClassName, serviceAccountName, labels and annotations.
head:
  resources: {requests: {cpu: 1, memory: 4Gi}}
  faultTolerance: false  # Keep Ray's state in Valkey, so that serving goes on while the head restarts.

routerPods:  # Each has one router.
  resources: {requests: {cpu: 1, memory: 4Gi}}

# One group for each kind of node. A model goes to the first that it fits.
engineGroups:
  - name: gpu
    # gpusPerPod: 4     Default: what the largest model needs, up to 8. 0 makes a group for the CPU.
    # accelerator: H100 What a model's accelerator_type must be, if it has one.
    # minPods: 0, maxPods: 8, cpus: 4 for each GPU, memoryGi: 32 for each GPU, gpuResource: nvidia.com/gpu,
    # image, extraResources: {rdma/ib: 1}

existingSecrets:  # Names of Secrets to use in the place of the chart's own.
  tenants: ""     # tenants.yaml, with tenants, admin_keys and api_keys
  ray: ""         # auth_token
  hub: ""         # token
  valkey: ""      # password
  test: ""        # key, a tenant's key for `helm test`
hubToken: ""

modelCache:  # Without either, each pod downloads for itself.
  existingClaim: ""
  size: ""  # Makes a ReadWriteMany claim.
  storageClassName: ""

valkey:
  external: ""  # HOST:PORT of a standalone Valkey or Redis. Without it, the chart runs one.
  tls: false
  image: valkey/valkey:8.1
  resources: {requests: {cpu: 250m, memory: 2Gi}, limits: {memory: 2Gi}}
  maxMemory: 1500mb
  storage: {size: "", storageClassName: ""}

service: {type: ClusterIP, port: 8000, annotations: {}}
ingress: {enabled: false, className: "", host: "", tlsSecret: "", annotations: {}}
gateway: {enabled: false, parentRefs: [], hostnames: []}
streamTimeoutSeconds: 3600
replacementSeconds: 900  # How long an evicted pod goes on serving while its replicas start elsewhere.

networkPolicy:
  enabled: true
  clients: []  # Peers that may reach the API. None: all.
  monitoring:
    - namespaceSelector: {}
      podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
  operator:
    - namespaceSelector: {}
      podSelector:
        matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [kuberay-operator, kuberay]}]

monitoring:
  prometheusOperator: auto  # PodMonitor and PrometheusRule: true, false, or where their CRDs exist.
  labels: {}  # By which your Prometheus selects them.
  dashboards: true
  dashboardLabels: {grafana_dashboard: "1"}

extraEnv: []
extraVolumes: []
extraVolumeMounts: []
