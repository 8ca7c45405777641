"""CPU time from messages to ids for the next turn of a 64,000-token conversation, beside the reference's."""

import asyncio
import gc
import json
import random
import statistics
import time
from itertools import accumulate
from pathlib import Path

from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from tests import tokenizers
from tests.samples import tool

TOKENS, TURNS = 64_000, 15
SOURCE = "".join(path.read_text() for path in sorted(Path(asyncio.__file__).parent.glob("*.py")))
TOOLS = [
    tool(f"tool_{number}", ["path"], path={"type": "string", "description": SOURCE[number * 300 :][:300]})
    for number in range(20)
]
RANDOM = random.Random(0)


def excerpt(length):
    start = RANDOM.randrange(len(SOURCE) - length)
    return SOURCE[start : start + length]


def turn(number):
    call = {
        "id": f"call{number:05}",
        "type": "function",
        "function": {"name": "tool_1", "arguments": {"path": f"{number}.py"}},
    }
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": excerpt(2500)},
    ]


def as_sent(messages):
    """The decoded body of a request, in which arguments are JSON text."""

    def sent(call):
        return call | {"function": call["function"] | {"arguments": json.dumps(call["function"]["arguments"])}}

    listed = [
        each | {"tool_calls": [*map(sent, each["tool_calls"])]} if "tool_calls" in each else each for each in messages
    ]
    return decode(json.dumps({"messages": listed, "tools": TOOLS}).encode(), ChatBody)


def timed(function, inputs):
    """The median milliseconds, and the results."""
    times, results = [], []
    for each in inputs:
        start = time.process_time()
        results.append(function(each))
        times.append((time.process_time() - start) * 1000)
    return statistics.median(times), results


def measure(model, reference):
    def ours(body, scope=None):
        return model.encode(body.conversation(), scope)

    messages = [{"role": "system", "content": "You are a coding agent."}, {"role": "user", "content": "Mend it."}]
    while len(ours(as_sent(messages))) < TOKENS - 4000:
        messages += turn(len(messages))
    histories = list(accumulate((turn(number) for number in range(1000, 1000 + TURNS)), initial=messages))[1:]
    bodies = [as_sent(history) for history in histories]
    gc.freeze()  # As a router does.
    # Each has a pass of its own. The allocator tidies up after the reference only when it is next used.
    warm, ids = timed(ours, bodies)
    cold, again = timed(lambda body: ours(body, str(id(body))), bodies)
    theirs, expected = timed(reference, histories)
    assert [*map(list, ids)] == [*map(list, again)] == expected
    return statistics.median(map(len, ids)), theirs, warm, cold


def by_transformers(model, template):
    apply = model.tokenizer.reference.apply_chat_template
    return lambda messages: apply(
        messages, TOOLS, chat_template=template, add_generation_prompt=True, return_dict=False
    )


def by_mistral_common(kind):
    encode = MistralTokenizer.from_file(tokenizers.folder(kind) / kind).encode_chat_completion
    return lambda messages: encode(ChatCompletionRequest.from_openai(messages, TOOLS)).tokens


def stall(model):
    """The longest that the event loop waits while a thread encodes a new prompt of a million tokens."""
    body = as_sent([{"role": "user", "content": "".join(excerpt(2500) for _ in range(1900))}])
    conversation = body.conversation()

    async def watch():
        work, longest = asyncio.ensure_future(asyncio.to_thread(model.encode, conversation)), 0
        while not work.done():
            start = time.perf_counter()
            await asyncio.sleep(0.001)
            longest = max(longest, time.perf_counter() - start)
        return longest * 1000

    return asyncio.run(watch())


def cases():
    granite = tokenizers.load("granite")
    yield "Byte-level BPE (Granite)", granite, by_transformers(granite, None)
    granite.tokenizer.fast = None
    yield "The same without `fastokens`", tokenizers.load("granite"), by_transformers(granite, None)
    for name, kind in (("SentencePiece", "sentencepiece"), ("Custom Python code", "custom")):
        model = tokenizers.load(kind)
        name += "" if model.tokenizer.fast else ", no `fastokens`"
        yield name, model, by_transformers(model, model.chat.agreement.study.template.source)
    for name, kind in (
        ("Mistral, SentencePiece v3", tokenizers.MISTRAL_V3),
        ("Mistral, Tekken v3", "tekken_240718.json"),
    ):
        yield name, tokenizers.load(kind), by_mistral_common(kind)


if __name__ == "__main__":
    print("| Tokenizer | Tokens | Reference, ms | Next turn, ms | Ratio | All new, ms | Longest stall, ms |")
    print("| --- " * 7 + "|")
    for name, model, reference in cases():
        tokens, theirs, warm, cold = measure(model, reference)
        print(
            f"| {name} | {tokens:,} | {theirs:.0f} | {warm:.1f} | 1/{theirs / warm:.0f} | {cold:.0f} |",
            f"{stall(model):.0f} |",
        )
