models:
  - model: Qwen/Qwen3-8B
    engine_args: {max_model_len: 32768}
