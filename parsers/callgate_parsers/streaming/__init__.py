"""The streaming parser, which turns a model's output into events by following a format.

Read `syntax.py` first, for the data that describes a format. `parser.py` then reads a whole reply:
its reasoning, its answer, and the markers around them. Wherever a call may begin it turns to
`call_reader.py`, which reads runs of calls. That has `single_call.py` read each call and recover
from a broken one. `run_starts.py` lists the markers with which a run can begin. A format whose
parts have headers, as gpt-oss's do, is read by `headers.py` in place of `parser.py`'s own loop.
"""
