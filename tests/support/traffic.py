"""Requests that tests send to a real model, to see that it still serves."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.samples import WEATHER, user
from tests.support.servers import text_of


def forced_call(client):
    """The name and the arguments of the call that the model must make."""
    fields = {
        "tools": [WEATHER],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "temperature": 0,
    }
    choice = client.choice(user("What is the weather in Paris?"), max_tokens=100, **fields)
    [call] = choice["message"]["tool_calls"]
    assert choice["finish_reason"] == "tool_calls"
    return call["function"]["name"], json.loads(call["function"]["arguments"])


def long_stream(client, tokens):
    return client.stream(
        user("Count from 1 to 500."), max_tokens=tokens, ignore_eos=True, temperature=0
    )


@contextmanager
def streaming_meanwhile(client):
    """Run one stream after another, from before the block until after it. Each must end well."""
    begun, enough = threading.Event(), threading.Event()

    def stream():
        while not enough.is_set():
            with long_stream(client, 60) as response:
                lines = response.iter_lines()
                first = next(lines)
                begun.set()
                assert text_of([first, *lines])

    with ThreadPoolExecutor(1) as pool:
        streaming = pool.submit(stream)
        try:
            assert begun.wait(120)
            yield
        finally:
            enough.set()
        streaming.result()
