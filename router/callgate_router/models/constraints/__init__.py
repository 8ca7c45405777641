"""Constraints on a reply: a request's schemas, the grammar that enforces them, and their checks.

A schema of a few hundred bytes can take hours to compile, so the router's own process interprets
only small, plain ones (`quick_check.py`). All others take these steps:

1. `demands.py` lists what a request demands of its reply.
2. `approval.py` has the grammar built by `grammars.py`, and then has an engine try it.
3. `validation.py` checks what the model wrote.

`grammars.py` and `validation.py`, with the modules that they use, run in `schema_sandbox.py`.
"""
