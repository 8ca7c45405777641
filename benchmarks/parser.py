"""CPU time for a token of a streamed argument, early and late in it, beside vLLM's parsers."""

import asyncio
import gc
import json
import statistics
import time
from pathlib import Path

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tokenizers import get_tokenizer
from vllm.tool_parsers import ToolParserManager

import callgate
from callgate_router.replies.detokenizer import Detokenizer
from tests import tokenizers
from tests.samples import tool

TOOLS = [tool("write_file", ["text"], text={"type": "string"})]
TOKENIZER = get_tokenizer(str(tokenizers.folder("granite")))
SOURCE = "".join(path.read_text() for path in sorted(Path(asyncio.__file__).parent.glob("*.py")))
WINDOW, RUNS = 500, 15
CODE = TOKENIZER.encode(SOURCE)
FORMATS = {"hermes": True, "qwen3_coder": True, "kimi_k2": False, "step3": False, "pythonic": False, "gemma4": False}


def stream(name, length):
    """A call with an argument of about this many tokens, whose last ones are the same at any length."""
    text = TOKENIZER.decode(CODE[50_000 - length : 50_000])
    ids = TOKENIZER.encode(callgate.get_format(name).calls[0].write([("0", "write_file", {"text": text})]))
    detokenizer = Detokenizer(tokenizers.load("granite").tokenizer, frozenset(), continues=True)
    return text, ids, [detokenizer.add(id) for id in ids]


def ours(name, text, ids, pieces):
    parser = callgate.get_format(name).parser(TOOLS)
    events = [event for piece in pieces[:-WINDOW] for event in parser.feed(piece)]
    gc.freeze()  # The events that are kept for the check are not the parser's cost.
    start = time.process_time()
    late = [parser.feed(piece) for piece in pieces[-WINDOW:]]
    spent = time.process_time() - start
    [call] = callgate.collect([*events, *(event for each in late for event in each), *parser.finish()]).calls
    assert json.loads(call.arguments) == {"text": text}
    return spent


def vllms(name, text, ids, pieces):
    """Only the parser's own time counts, not the building of its arguments. All before the window is one step."""
    request = ChatCompletionRequest(messages=[], tools=TOOLS)
    parser = ToolParserManager.get_tool_parser(name)(TOKENIZER, request.tools)
    spent, before, sent = 0, "", []
    ends = [*range(1, 40), *range(len(ids) - WINDOW, len(ids) + 1)]
    for start, end in zip([0, *ends], ends, strict=False):
        delta = "".join(pieces[start:end])
        arguments = (before, before + delta, delta, ids[:start], ids[:end], ids[start:end], request)
        began = time.perf_counter()
        result = parser.extract_tool_calls_streaming(*arguments)
        spent += (time.perf_counter() - began) * (start >= len(ids) - WINDOW)
        sent += [call.function.arguments or "" for call in result.tool_calls] if result else []
        before += delta
    assert len("".join(sent)) >= len(text.strip())
    return spent


def microseconds(run, name):
    """Early and late. The runs alternate, so that both meet the same noise."""
    streams = [stream(name, length) for length in (1000, 50_000)]
    runs = [[run(name, *given) for given in streams] for _ in range(RUNS)]
    return [statistics.median(column) / WINDOW * 1e6 for column in zip(*runs, strict=True)]


if __name__ == "__main__":
    print("| Format | At 1,000 tokens, µs | At 50,000, µs | Ratio | vLLM at 1,000, µs | vLLM at 50,000, µs |")
    print("| --- " * 6 + "|")
    for name, compared in FORMATS.items():
        early, late = microseconds(ours, name)
        theirs = [f"{each:.0f}" for each in microseconds(vllms, name)] if compared else ["", ""]
        print(f"| `{name}` | {early:.1f} | {late:.1f} | {late / early:.2f} | {' | '.join(theirs)} |")
