# With existing-resources.yaml, every value of the release's chart. Here the chart makes its own.
models:
  - model: acme/coder
    name: coder
    aliases: [acme/coder-latest]
    revision: v2
    tokenizer: acme/tokenizer
    tokenizer_mode: slow
    trust_remote_code: true
    chat_template: "{% for message in messages %}{{ message.content }}{% endfor %}"
    default_chat_template_kwargs: {enable_thinking: false}
    allow_control_tokens: true
    prompt_cache_mb: 64
    tool_parser_plugin: |
      import callgate
    tool_call_parser: hermes
    reasoning_parser: qwen3
    engine: vllm
    engine_args: {max_model_len: 32768}
    replicas: {min: 1, max: 2, target_requests: 40, upscale_delay_s: 10, downscale_delay_s: 600, surge_percent: 50}
    max_running_requests: 64
    max_waiting_requests: 128
    queue_timeout_s: 60
    stall_timeout_s: 30
    max_retries: 2
    tensor_parallel_size: 2
    pipeline_parallel_size: 2
    gpus_per_worker: 1
    cpus: 2
    accelerator_type: H100
    single_node: true
  - {model: acme/small, engine: replay, replay: '{"match": "", "text": "Hello."}', replay_step_ms: 5}
tenants:
  - name: research
    keys: ["sha256:0000000000000000000000000000000000000000000000000000000000000001"]
    models: [coder]
    weight: 3
    limits: {requests_per_minute: 600, tokens_per_minute: 2000000, concurrent_requests: 32}
admin_keys: ["sha256:0000000000000000000000000000000000000000000000000000000000000002"]
api_keys: ["sha256:0000000000000000000000000000000000000000000000000000000000000003"]
drain_timeout_s: 120
stored_responses: {ttl_s: 3600, mb_per_tenant: 16}
otlp_endpoint: http://collector.example:4318
router:
  replicas: {min: 3, max: 6, target_requests: 500, upscale_delay_s: 1, downscale_delay_s: 60, surge_percent: 100}
  max_requests_per_tenant: 100
images:
  router: {repository: registry.example/router, tag: one}
  engine: {repository: registry.example/engine, tag: two}
  pullPolicy: Always
  pullSecrets: [{name: registry}]
head:
  resources: {requests: {cpu: 2, memory: 8Gi}}
  faultTolerance: true
  nodeSelector: {pool: head}
  tolerations: [{key: head, operator: Exists}]
  affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: zone, operator: In, values: [a]}]}}]}}
  priorityClassName: head-priority
  runtimeClassName: head-runtime
  serviceAccountName: head-account
  labels: {team: head}
  annotations: {note: head}
routerPods:
  resources: {requests: {cpu: 1, memory: 6Gi}}
  nodeSelector: {pool: routers}
  tolerations: [{key: routers, operator: Exists}]
  affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: zone, operator: In, values: [a]}]}}]}}
  priorityClassName: routers-priority
  runtimeClassName: routers-runtime
  serviceAccountName: routers-account
  labels: {team: routers}
  annotations: {note: routers}
engineGroups:
  - name: h100
    accelerator: H100
    gpusPerPod: 4
    gpuResource: example.com/gpu
    minPods: 1
    maxPods: 3
    cpus: 16
    memoryGi: 200
    image: {repository: registry.example/h100, tag: three}
    extraResources: {rdma/ib: 1}
    nodeSelector: {pool: engines}
    tolerations: [{key: engines, operator: Exists}]
    affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: zone, operator: In, values: [a]}]}}]}}
    priorityClassName: engines-priority
    runtimeClassName: engines-runtime
    serviceAccountName: engines-account
    labels: {team: engines}
    annotations: {note: engines}
  - {name: cpu, gpusPerPod: 0}
hubToken: not-a-real-token
modelCache: {size: 200Gi, storageClassName: shared}
valkey:
  image: registry.example/valkey:8
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 1Gi}}
  maxMemory: 700mb
  storage: {size: 5Gi, storageClassName: fast}
service: {type: LoadBalancer, port: 80, annotations: {note: service}}
ingress: {enabled: true, className: nginx, host: models.example.com, tlsSecret: models-tls, annotations: {note: ingress}}
gateway: {enabled: true, parentRefs: [{name: public}], hostnames: [models.example.com]}
streamTimeoutSeconds: 1800
replacementSeconds: 300
networkPolicy:
  enabled: true
  clients: [{podSelector: {matchLabels: {role: client}}}]
  monitoring: [{podSelector: {matchLabels: {role: monitoring}}}]
  operator: [{podSelector: {matchLabels: {role: operator}}}]
monitoring:
  prometheusOperator: true
  labels: {release: prometheus}
  dashboards: true
  dashboardLabels: {dashboard: "yes"}
extraEnv: [{name: EXTRA, value: "1"}]
extraVolumes: [{name: extra, emptyDir: {}}]
extraVolumeMounts: [{name: extra, mountPath: /extra}]
global: {from: a-parent-chart}
