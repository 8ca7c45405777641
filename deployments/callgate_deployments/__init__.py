"""Everything that runs on Ray, and the engines.

From the top, its layers are `local` (one machine), `serve` (the Ray Serve application), `channel`
(the path of tokens) and `metrics`, and last `engines`.
"""
