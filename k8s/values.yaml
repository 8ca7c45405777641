# What callgate.yaml and monitoring.yaml are generated from, by `make generated`.
models:
  - {model: Qwen/Qwen3-8B, engine_args: {max_model_len: 32768}}
existingSecrets: {tenants: callgate-tenants, ray: callgate-ray, valkey: callgate-valkey}
monitoring: {prometheusOperator: true}
