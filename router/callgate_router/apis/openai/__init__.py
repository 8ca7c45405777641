"""OpenAI's Chat Completions and Completions, and vLLM's tokenizer routes."""
