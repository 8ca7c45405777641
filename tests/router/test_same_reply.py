"""One output gives the same text, reasoning and calls through all three APIs, streamed or not."""

import json
import random

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.samples import ANTHROPIC_TOOLS, RESPONSES_TOOLS, TOOLS, hermes, user, write_script
from tests.servers import router

WORDS = ["Hello", " there", "\n", " ", "東京", "🌧️", '"', "\\", "<", "<tool", "{", "}", "</think", "\n\ndata: x"]


def output(seed):
    rng = random.Random(seed)

    def words():
        return "".join(rng.choices(WORDS, k=rng.randrange(6)))

    parts = [
        rng.choice([words(), hermes("get_weather", city=words(), days=[1, None]), hermes("get_time"), hermes("other")])
        for _ in range(rng.randrange(5))
    ]
    return (f"<think>{words()}</think>" if rng.random() < 0.5 else "") + "".join(parts)


OUTPUTS = {f"#{seed:02}": output(seed) for seed in range(40)}


def by_chat(server, match, stream):
    reply = server.sdk.chat.completions.create(model="m", messages=user(match), tools=TOOLS, stream=stream)
    if stream:
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        reply = state.get_final_completion()
    message = reply.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()]
    return message.content or "", getattr(message, "reasoning", ""), calls


def by_responses(server, match, stream):
    asked = {"model": "m", "input": match, "tools": RESPONSES_TOOLS}
    if stream:
        with server.sdk.responses.stream(**asked) as events:
            deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
            reply = events.get_final_response()
        assert "".join(deltas) == reply.output_text
    else:
        reply = server.sdk.responses.create(**asked)
    reasoning = "".join(item.content[0].text for item in reply.output if item.type == "reasoning")
    calls = [(item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"]
    return reply.output_text, reasoning, calls


def by_messages(server, match, stream):
    asked = {"model": "m", "max_tokens": 999, "messages": user(match), "tools": ANTHROPIC_TOOLS}
    if stream:
        with server.anthropic.messages.stream(**asked) as events:
            blocks = events.get_final_message().content
    else:
        blocks = server.anthropic.messages.create(**asked).content
    texts = ("".join(getattr(block, kind) for block in blocks if block.type == kind) for kind in ("text", "thinking"))
    return *texts, [(block.name, block.input) for block in blocks if block.type == "tool_use"]


@pytest.fixture(scope="module")
def server(replayed, tmp_path_factory):
    with router(replayed | {"replay": write_script(tmp_path_factory.mktemp("same") / "script", OUTPUTS)}) as client:
        yield client


@pytest.mark.parametrize("match", OUTPUTS)
def test_every_way_reads_the_same(server, match):
    ways = (by_chat, by_responses, by_messages)
    first, *others = (read(server, match, stream) for read in ways for stream in (False, True))
    assert others == [first] * 5
    assert len(first[2]) == OUTPUTS[match].count("<tool_call>")
