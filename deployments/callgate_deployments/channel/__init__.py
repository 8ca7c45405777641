"""The direct path between routers and engines, over ZeroMQ. Read `protocol` first.

Tokens do not go through Serve's handles, which would cost many times the CPU for each one.
"""
