# One model on one GPU, in the default group of engine pods.
models:
  - model: Qwen/Qwen3-8B
    engine_args: {max_model_len: 32768}
