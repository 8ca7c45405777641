"""Chat templates: the Jinja programs, shipped with a model, that turn messages into a prompt.

Read `template.py` first. It renders a template inside the sandbox of `sandbox.py`. `conventions.py`
builds messages in the shape that a given template expects. The `.jinja` files are Callgate's own
templates, for models whose template cannot show tools.
"""
