"""Running Callgate on one machine.

`callgate serve` starts a private Ray cluster: read `supervisor`, and then `driver`. `callgate.LLM`
and `callgate batch` need no Ray at all: see `offline`.
"""
