"""Batches in OpenAI's format: from a file by `callgate batch`, or through `/v1/batches`.

Both read with `requests`, answer with `run`, and write with `result_lines`. The command keeps its
results with `results`. In a server, `files` and `submission` serve the routes, and the `runner`
gives each batch a `job`.
"""
