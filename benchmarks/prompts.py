"""Measure the CPU time from messages to ids for the next turn of a 64,000-token conversation.

Each tokenizer is compared with its reference, `transformers` or mistral-common, whose ids it must
match.
"""

import asyncio
import gc
import json
import random
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

from benchmarks.tables import print_heading, print_row
from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from tests.support import tokenizers
from tests.support.samples import tool

STARTING_TOKENS = 60_000  # The timed turns grow the conversation to about 64,000 on average.
TIMED_TURNS = 15
TOOL_COUNT = 20
DESCRIPTION_CHARACTERS = 300
RESULT_CHARACTERS = 2500
RESULTS_IN_A_MILLION_TOKENS = 1900
COLUMNS = (
    "Tokenizer", "Tokens", "Reference, ms", "Next turn, ms", "Ratio", "All new, ms",
    "Longest stall, ms",
)  # fmt: skip

# Real code stands in for what a coding agent reads.
SOURCE = "".join(path.read_text() for path in sorted(Path(asyncio.__file__).parent.glob("*.py")))
RANDOM = random.Random(0)


class Measurement(NamedTuple):
    """The medians over the timed turns."""

    tokens: int
    reference_ms: float
    next_turn_ms: float  # With the earlier turns in the cache.
    all_new_ms: float  # With nothing in the cache.


def numbered_tool(number):
    start = number * DESCRIPTION_CHARACTERS
    description = SOURCE[start : start + DESCRIPTION_CHARACTERS]
    return tool(f"tool_{number}", ["path"], path={"type": "string", "description": description})


TOOLS = [numbered_tool(number) for number in range(TOOL_COUNT)]


def random_excerpt():
    start = RANDOM.randrange(len(SOURCE) - RESULT_CHARACTERS)
    return SOURCE[start : start + RESULT_CHARACTERS]


def call_and_result(number):
    """Return one turn of an agent's loop, with the arguments as an object, as templates want."""
    call = {
        "id": f"call{number:05}",
        "type": "function",
        "function": {"name": "tool_1", "arguments": {"path": f"{number}.py"}},
    }
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": random_excerpt()},
    ]


def with_arguments_as_text(message):
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        function = call["function"] | {"arguments": json.dumps(call["function"]["arguments"])}
        calls.append(call | {"function": function})
    return message | {"tool_calls": calls}


def request_body(messages):
    """Return the decoded body of the request that a client would send."""
    body = {"messages": [with_arguments_as_text(message) for message in messages], "tools": TOOLS}
    return decode(json.dumps(body).encode(), ChatBody)


def growing_histories(model):
    """Return the messages of consecutive requests in one long conversation."""
    messages = [
        {"role": "system", "content": "You are a coding agent."},
        {"role": "user", "content": "Mend it."},
    ]
    while len(model.encode(request_body(messages).to_conversation())) < STARTING_TOKENS:
        messages += call_and_result(len(messages))
    histories = []
    for number in range(1000, 1000 + TIMED_TURNS):
        messages = messages + call_and_result(number)
        histories.append(messages)
    return histories


def timed(function, inputs):
    """Call the function on each input. Return the median milliseconds of CPU, and the results."""
    milliseconds = []
    results = []
    for argument in inputs:
        start = time.process_time()
        results.append(function(argument))
        milliseconds.append((time.process_time() - start) * 1000)
    return statistics.median(milliseconds), results


def measure(model, reference):
    def encode_cached(body):
        return model.encode(body.to_conversation())

    def encode_uncached(body):
        return model.encode(body.to_conversation(), scope=str(id(body)))

    histories = growing_histories(model)
    bodies = [request_body(history) for history in histories]
    gc.freeze()  # As a router does.
    # Each has a pass of its own. The allocator tidies up after the reference only when it is next
    # used, which would count against whatever ran next.
    next_turn_ms, cached_ids = timed(encode_cached, bodies)
    all_new_ms, uncached_ids = timed(encode_uncached, bodies)
    reference_ms, reference_ids = timed(reference, histories)
    assert [list(ids) for ids in cached_ids] == reference_ids
    assert [list(ids) for ids in uncached_ids] == reference_ids
    return Measurement(
        tokens=statistics.median(map(len, reference_ids)),
        reference_ms=reference_ms,
        next_turn_ms=next_turn_ms,
        all_new_ms=all_new_ms,
    )


def longest_stall_ms(model):
    """Return the event loop's longest wait while a thread encodes a million new tokens."""
    text = "".join(random_excerpt() for _ in range(RESULTS_IN_A_MILLION_TOKENS))
    conversation = request_body([{"role": "user", "content": text}]).to_conversation()

    async def watch_the_loop():
        encoding = asyncio.ensure_future(asyncio.to_thread(model.encode, conversation))
        longest = 0
        while not encoding.done():
            start = time.perf_counter()
            await asyncio.sleep(0.001)
            longest = max(longest, time.perf_counter() - start)
        return longest * 1000

    return asyncio.run(watch_the_loop())


def transformers_reference(model, template=None):
    apply = model.tokenizer.reference.apply_chat_template
    options = {"chat_template": template, "add_generation_prompt": True, "return_dict": False}
    return lambda messages: apply(messages, TOOLS, **options)


def mistral_reference(file_name):
    tokenizer = MistralTokenizer.from_file(tokenizers.folder(file_name) / file_name)

    def encode(messages):
        request = ChatCompletionRequest.from_openai(messages, TOOLS)
        return tokenizer.encode_chat_completion(request).tokens

    return encode


def cases():
    """Yield the name of each row, its model, and its reference's function from messages to ids."""
    granite = tokenizers.load("granite")
    reference = transformers_reference(granite)
    yield "Byte-level BPE (Granite)", granite, reference
    granite.tokenizer.fast = None  # The next model shares this tokenizer, but has an empty cache.
    yield "The same without `fastokens`", tokenizers.load("granite"), reference

    for name, kind in {"SentencePiece": "sentencepiece", "Custom Python code": "custom"}.items():
        model = tokenizers.load(kind)
        if not model.tokenizer.fast:
            name += ", no `fastokens`"
        template = model.chat.resolved_format.analysis.template.source
        yield name, model, transformers_reference(model, template)

    mistral_files = {
        "Mistral, SentencePiece v3": tokenizers.MISTRAL_V3,
        "Mistral, Tekken v3": "tekken_240718.json",
    }
    for name, file_name in mistral_files.items():
        yield name, tokenizers.load(file_name), mistral_reference(file_name)


def main():
    print_heading(*COLUMNS)
    for name, model, reference in cases():
        result = measure(model, reference)
        cells = [
            name,
            f"{result.tokens:,}",
            f"{result.reference_ms:.0f}",
            f"{result.next_turn_ms:.1f}",
            f"1/{result.reference_ms / result.next_turn_ms:.0f}",
            f"{result.all_new_ms:.0f}",
            f"{longest_stall_ms(model):.0f}",
        ]
        print_row(*cells)


if __name__ == "__main__":
    main()
