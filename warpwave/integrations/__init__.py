"""Adapters for transformers and vLLM. Each is imported only by those who use it."""
