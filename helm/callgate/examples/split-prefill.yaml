# Agents with long prompts, on nodes of eight H100s. Each replica has two GPUs, and 200 GiB of host
# memory for its cache. The chart adds that to the pods' memory. Long new prompts are read by
# replicas of their own, which hand the KV cache to the others through NIXL.
models:
  - name: coder
    model: Qwen/Qwen3-32B
    tensor_parallel_size: 2
    host_cache_gb: 200
    replicas: {min: 2, max: 8}
    prefill:
      min_tokens: 4096
      replicas: {min: 1, max: 4, target_first_token_s: 2}

engineGroups:
  - name: h100
    gpusPerPod: 8
    maxPods: 3
    nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
