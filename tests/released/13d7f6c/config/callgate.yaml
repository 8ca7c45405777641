# Every key of the release's configuration.
models:
  - model: acme/coder
    name: coder
    aliases: [acme/coder-latest]
    revision: v2
    tokenizer: acme/tokenizer
    tokenizer_mode: slow
    trust_remote_code: true
    chat_template: template.jinja
    default_chat_template_kwargs: {enable_thinking: false}
    allow_control_tokens: true
    prompt_cache_mb: 64
    tool_parser_plugin: |
      import callgate
    tool_call_parser: hermes
    reasoning_parser: qwen3
    engine: vllm
    engine_args: {max-model-len: 32K, gpu_memory_utilization: 0.8, enforce_eager: true}
    replicas:
      min: 0
      max: 4
      target_requests: 40
      upscale_delay_s: 10
      downscale_delay_s: 600
      surge_percent: 50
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
    node_resource: fast-nodes
  - {model: acme/small, aliases: small, engine: replay, replay: script.jsonl, replay_step_ms: 5, replicas: 2}
  - {model: acme/defaults}
router:
  listen: {host: 127.0.0.1, port: 8080, linger_s: 15}
  node_resource: router-nodes
  replicas: {min: 2, max: 8, target_requests: 500, upscale_delay_s: 1, downscale_delay_s: 60, surge_percent: 100}
  cpus: 1
  max_requests_per_tenant: 100
tenants:
  - name: research
    keys: ["sha256:0000000000000000000000000000000000000000000000000000000000000001"]
    models: [coder, small]
    weight: 3
    limits: {requests_per_minute: 600, tokens_per_minute: 2000000, concurrent_requests: 32}
admin_keys: ["sha256:0000000000000000000000000000000000000000000000000000000000000002"]
api_keys: [a-plain-key, "sha256:0000000000000000000000000000000000000000000000000000000000000003"]
tenants_file: tenants.yaml
store: redis://valkey.example:6379/0
stored_responses: {ttl_s: 3600, mb_per_tenant: 16}
usage_log: usage.jsonl
json_log: log.jsonl
otlp_endpoint: http://collector.example:4318
metrics_port: 9500
engines_metrics_port: 9499
drain_timeout_s: 120
