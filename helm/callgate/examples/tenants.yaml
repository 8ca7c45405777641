# Three models on two kinds of node, for two tenants. The largest model spans two nodes.
# Replace each digest with one from `callgate keys new`.
models:
  - {model: Qwen/Qwen3-8B, name: small, accelerator_type: L40S, replicas: {min: 0, max: 4}}
  - {model: Qwen/Qwen3-Coder-30B-A3B-Instruct, name: coder, tensor_parallel_size: 2, accelerator_type: H200}
  - {model: moonshotai/Kimi-K2-Instruct, name: large, tensor_parallel_size: 8, pipeline_parallel_size: 2,
     trust_remote_code: true}
engineGroups:
  - {name: l40s, accelerator: L40S, gpusPerPod: 1, maxPods: 4, nodeSelector: {nvidia.com/gpu.product: NVIDIA-L40S}}
  - {name: h200, accelerator: H200, gpusPerPod: 8, maxPods: 3, nodeSelector: {nvidia.com/gpu.product: NVIDIA-H200}}
tenants:
  - name: research
    keys: ["sha256:0000000000000000000000000000000000000000000000000000000000000001"]
    weight: 3
  - name: support
    keys: ["sha256:0000000000000000000000000000000000000000000000000000000000000002"]
    models: [small]
    limits: {requests_per_minute: 600, tokens_per_minute: 2000000, concurrent_requests: 32, tokens_per_day: 50000000}
admin_keys: ["sha256:0000000000000000000000000000000000000000000000000000000000000003"]
head:
  faultTolerance: true
valkey:
  storage: {size: 5Gi}
postgresql:
  enabled: true
modelCache:
  size: 2Ti
ingress:
  enabled: true
  className: nginx
  host: models.example.com
  tlsSecret: models-tls
