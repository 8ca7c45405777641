"""One output gives the same text, reasoning and calls through all three APIs, streamed or not."""

import json
import random

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support.samples import (
    ANTHROPIC_TOOLS,
    RESPONSES_TOOLS,
    TOOLS,
    hermes,
    user,
    write_script,
)
from tests.support.servers import router

WORDS = [
    "Hello", " there", "\n", " ", "東京", "🌧️", '"', "\\", "<", "<tool", "{", "}", "</think",
    "\n\ndata: x",
]  # fmt: skip


def random_output(seed):
    """Return a model's output: perhaps some reasoning, and then a mix of text and calls."""
    rng = random.Random(seed)

    def words():
        return "".join(rng.choices(WORDS, k=rng.randrange(6)))

    def part():
        text = words()
        weather_call = hermes("get_weather", city=words(), days=[1, None])
        return rng.choice([text, weather_call, hermes("get_time"), hermes("other")])

    parts = [part() for _ in range(rng.randrange(5))]
    reasoning = f"<think>{words()}</think>" if rng.random() < 0.5 else ""
    return reasoning + "".join(parts)


OUTPUTS = {f"#{seed:02}": random_output(seed) for seed in range(40)}


def by_chat(server, match, stream):
    reply = server.sdk.chat.completions.create(
        model="m", messages=user(match), tools=TOOLS, stream=stream
    )
    if stream:
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        reply = state.get_final_completion()
    message = reply.choices[0].message
    calls = [
        (call.function.name, json.loads(call.function.arguments))
        for call in message.tool_calls or ()
    ]
    return message.content or "", getattr(message, "reasoning", ""), calls


def by_responses(server, match, stream):
    request = {"model": "m", "input": match, "tools": RESPONSES_TOOLS}
    if stream:
        with server.sdk.responses.stream(**request) as events:
            deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
            reply = events.get_final_response()
        assert "".join(deltas) == reply.output_text
    else:
        reply = server.sdk.responses.create(**request)
    reasoning = "".join(item.content[0].text for item in reply.output if item.type == "reasoning")
    calls = [
        (item.name, json.loads(item.arguments))
        for item in reply.output
        if item.type == "function_call"
    ]
    return reply.output_text, reasoning, calls


def by_messages(server, match, stream):
    request = {"model": "m", "max_tokens": 999, "messages": user(match), "tools": ANTHROPIC_TOOLS}
    if stream:
        with server.anthropic.messages.stream(**request) as events:
            blocks = events.get_final_message().content
    else:
        blocks = server.anthropic.messages.create(**request).content
    text = "".join(block.text for block in blocks if block.type == "text")
    reasoning = "".join(block.thinking for block in blocks if block.type == "thinking")
    calls = [(block.name, block.input) for block in blocks if block.type == "tool_use"]
    return text, reasoning, calls


@pytest.fixture(scope="module")
def server(replayed, tmp_path_factory):
    script = write_script(tmp_path_factory.mktemp("same") / "script", OUTPUTS)
    with router(replayed | {"replay": script}) as client:
        yield client


@pytest.mark.parametrize("match", OUTPUTS)
def test_every_way_reads_the_same(server, match):
    apis = (by_chat, by_responses, by_messages)
    first, *others = (read(server, match, stream) for read in apis for stream in (False, True))
    assert others == [first] * 5
    _, _, calls = first
    assert len(calls) == OUTPUTS[match].count("<tool_call>")
