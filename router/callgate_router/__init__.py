"""The router: it serves the APIs, builds prompts and parses replies.

It imports no Ray, and reaches engines only through `core.engine.Engine`. From the top, its layers
are `http` and `batch`, `service`, `replies`, `models`, `accounting`, `tenants`, `storage`, then
`apis`, `config` and `routing`, and last `core`.
"""
