"""The engines: vLLM, `transformers` and replay, and the fair queue in front of each.

Read `interface` first. Nothing here imports Ray, and an engine's heavy libraries are imported only
when that engine is chosen.
"""
