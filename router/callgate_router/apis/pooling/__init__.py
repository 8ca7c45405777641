"""OpenAI's Embeddings API, and vLLM's APIs for reranking and scoring."""
