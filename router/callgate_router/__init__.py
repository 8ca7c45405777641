"""Wire APIs, prompts and replies. Engines are reached through one small protocol; no Ray."""
