models:
  - model: meta-llama/Llama-3.3-70B-Instruct
    name: llama-70b
    tensor_parallel_size: 4
    replicas: {min: 1, max: 2}
    engine_args: {max_model_len: 65536}
engineGroups:
  - name: h100
    gpusPerPod: 4
    maxPods: 2
    nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
    tolerations: [{key: nvidia.com/gpu, operator: Exists}]
existingSecrets:
  hub: hub-token
modelCache:
  size: 200Gi
