"""This benchmark times the parsing of one token of a streamed argument, in Callgate and in vLLM.

It times the last tokens of a short argument and of a long one. A parser that reads all the text
again for every token is slower on the long one.
"""

import asyncio
import gc
import json
import statistics
import time
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tokenizers import get_tokenizer
from vllm.tool_parsers import ToolParserManager

import callgate
from benchmarks.tables import print_heading, print_row
from callgate_router.replies.detokenizer import Detokenizer
from tests.support import tokenizers
from tests.support.samples import tool

FORMATS = ("hermes", "qwen3_coder", "kimi_k2", "step3", "pythonic", "gemma4")
COMPARED_WITH_VLLM = ("hermes", "qwen3_coder")
SHORT_TOKENS = 1000
LONG_TOKENS = 50_000
TIMED_TOKENS = 500
OPENING_TOKENS = 39  # Enough to pass a call's name and reach its argument.
RUNS = 15

TOOLS = [tool("write_file", ["text"], text={"type": "string"})]
TOKENIZER = get_tokenizer(str(tokenizers.folder("granite")))
# The argument is real code: that of the asyncio package.
CODE_FILES = sorted(Path(asyncio.__file__).parent.glob("*.py"))
CODE_IDS = TOKENIZER.encode("".join(path.read_text() for path in CODE_FILES))


class StreamedCall(NamedTuple):
    """This is a model's output of one call, token by token."""

    argument: str
    ids: list[int]
    pieces: list[str]  # The text that each token adds.


def streamed_call(format_name, tokens):
    """Return a call whose argument has about this many tokens, and ends alike at any length."""
    argument = TOKENIZER.decode(CODE_IDS[LONG_TOKENS - tokens : LONG_TOKENS])
    syntax = callgate.get_format(format_name).calls[0]
    ids = TOKENIZER.encode(syntax.write([("0", "write_file", {"text": argument})]))
    detokenizer = Detokenizer(tokenizers.load("granite").tokenizer, frozenset(), continues=True)
    return StreamedCall(argument, ids, [detokenizer.add(token_id) for token_id in ids])


def time_callgate(format_name, call):
    """Return the seconds that Callgate's parser takes for the call's last tokens."""
    parser = callgate.get_format(format_name).parser(TOOLS)
    early_events = []
    for piece in call.pieces[:-TIMED_TOKENS]:
        early_events += parser.feed(piece)
    gc.freeze()  # The events are kept only for the check below, so walking them must not count.

    started = time.process_time()
    late_events = [parser.feed(piece) for piece in call.pieces[-TIMED_TOKENS:]]
    seconds = time.process_time() - started

    events = [*early_events, *chain.from_iterable(late_events), *parser.finish()]
    [parsed] = callgate.collect(events).calls
    assert json.loads(parsed.arguments) == {"text": call.argument}
    return seconds


def time_vllm(format_name, call):
    """Return the seconds that vLLM's parser takes for the call's last tokens.

    Building the texts and lists that it takes is not timed. It gets the opening tokens one by one,
    and all those from there to the timed ones in a single step, which keeps the run short.
    """
    request = ChatCompletionRequest(messages=[], tools=TOOLS)
    parser = ToolParserManager.get_tool_parser(format_name)(TOKENIZER, request.tools)
    first_timed = len(call.ids) - TIMED_TOKENS
    step_bounds = [*range(OPENING_TOKENS + 1), *range(first_timed, len(call.ids) + 1)]
    seconds = 0
    previous_text = ""
    streamed_arguments = []
    for start, end in pairwise(step_bounds):
        delta_text = "".join(call.pieces[start:end])
        current_text = previous_text + delta_text
        texts = (previous_text, current_text, delta_text)
        token_ids = (call.ids[:start], call.ids[:end], call.ids[start:end])
        arguments = (*texts, *token_ids, request)

        started = time.perf_counter()
        delta = parser.extract_tool_calls_streaming(*arguments)
        elapsed = time.perf_counter() - started

        if start >= first_timed:
            seconds += elapsed
        if delta:
            streamed_arguments += [part.function.arguments or "" for part in delta.tool_calls]
        previous_text = current_text
    assert len("".join(streamed_arguments)) >= len(call.argument.strip())
    return seconds


def microseconds_per_token(time_parser, format_name):
    """Return the median cost of a token at the end of the short argument, and of the long one."""
    short_call = streamed_call(format_name, SHORT_TOKENS)
    long_call = streamed_call(format_name, LONG_TOKENS)
    short_runs = []
    long_runs = []
    for _ in range(RUNS):  # They alternate, so that both meet the same noise.
        short_runs.append(time_parser(format_name, short_call))
        long_runs.append(time_parser(format_name, long_call))
    return [statistics.median(runs) / TIMED_TOKENS * 1e6 for runs in (short_runs, long_runs)]


def main():
    print_heading(
        "Format",
        "At 1,000 tokens, µs",
        "At 50,000, µs",
        "Ratio",
        "vLLM at 1,000, µs",
        "vLLM at 50,000, µs",
    )
    for name in FORMATS:
        short, long = microseconds_per_token(time_callgate, name)
        vllm_cells = ["", ""]
        if name in COMPARED_WITH_VLLM:
            vllm_cells = [f"{cost:.0f}" for cost in microseconds_per_token(time_vllm, name)]
        print_row(f"`{name}`", f"{short:.1f}", f"{long:.1f}", f"{long / short:.2f}", *vllm_cells)


if __name__ == "__main__":
    main()
