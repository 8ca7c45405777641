"""Callgate's configuration, which has one schema whether it comes from flags, a file or Serve.

`schema` has the top-level keys, and `model`, `routes`, `router`, `access` and others have the
sections under them. `loading` turns a file or plain data into a validated `Config`. `catalog` is
the part of it that running routers follow.

The docstring of a section's class becomes its description in the Helm chart's values.schema.json.
"""
