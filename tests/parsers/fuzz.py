"""The parser's fuzz target, for atheris.

It takes libFuzzer's flags, as in `python -m tests.parsers.fuzz -max_total_time=600`.
"""

import json
import re
import sys

import atheris

with atheris.instrument_imports(include=["callgate_parsers"]):
    from callgate_parsers.core.events import collect
    from callgate_parsers.formats.presets import PRESETS

from tests.parsers.reading import events_of
from tests.support.samples import TOOLS, tool

TYPED = tool("f", n={"type": ["integer", "null"]}, s={"type": "string"}, o={"type": "object"})
CALLS = [
    ("a1b2c3d4e", "f", {"n": 1, "s": 'a"\n<', "o": {"k": [True, None, 1.5]}}),
    ("b1b2c3d4e", "get_time", {}),
]
TAG_WORD_OR_CHARACTER = re.compile(r"<[^<>]*>|\[[A-Z_]+\]|\w+|.", re.DOTALL)
ASCII_SIZE = 128
MAX_CHUNK_SIZE = 7


def fragments_of(format):
    """Return texts that mean something in this format: calls, their beginnings and their words.

    Random bytes would hardly ever spell a marker, so some bytes stand for these instead.
    """
    runs = [syntax.write(CALLS) for syntax in format.calls]
    beginnings = [run[: len(run) * eighths // 8] for run in runs for eighths in range(1, 9)]
    words = sorted({word for run in runs for word in TAG_WORD_OR_CHARACTER.findall(run)})
    reasoning_markers = [format.reasoning.start, format.reasoning.end] if format.reasoning else []
    return [*beginnings, *words, *reasoning_markers, "東", "\\u"]


FORMATS = [(format, fragments_of(format)) for format in dict.fromkeys(PRESETS.values())]


def text_of(byte, fragments):
    if byte < ASCII_SIZE:
        return chr(byte)
    return fragments[(byte - ASCII_SIZE) % len(fragments)]


def check_output(data):
    """Parse one output. The first byte picks the format, and the second the size of a chunk."""
    if len(data) < 2:
        return
    format, fragments = FORMATS[data[0] % len(FORMATS)]
    chunk_size = data[1] % MAX_CHUNK_SIZE + 1
    text = "".join(text_of(byte, fragments) for byte in data[2:])
    chunks = [text[start : start + chunk_size] for start in range(0, len(text), chunk_size)]

    tools = [*TOOLS, TYPED]
    whole = collect(events_of(format, [text], tools))
    chunked = collect(events_of(format, chunks, tools))
    assert whole == chunked, text
    for call in whole.calls:
        if call.complete:
            assert isinstance(json.loads(call.arguments), dict), text


if __name__ == "__main__":
    atheris.Setup(sys.argv, check_output)
    atheris.Fuzz()
