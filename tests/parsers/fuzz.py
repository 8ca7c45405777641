"""A target for atheris: `python -m tests.parsers.fuzz -max_total_time=600`. It takes libFuzzer's flags."""

import json
import re
import sys

import atheris

with atheris.instrument_imports(include=["callgate_parsers"]):
    from callgate_parsers.events import collect
    from callgate_parsers.presets import PRESETS

from tests.parsers.reading import events_of
from tests.samples import TOOLS, tool

TYPED = tool("f", n={"type": ["integer", "null"]}, s={"type": "string"}, o={"type": "object"})
CALLS = [("a1b2c3d4e", "f", {"n": 1, "s": 'a"\n<', "o": {"k": [True, None, 1.5]}}), ("b1b2c3d4e", "get_time", {})]


def pieces(format):
    """Whole calls, their beginnings and their words, from which the fuzzer's bytes choose."""
    written = [syntax.write(CALLS) for syntax in format.calls]
    words = sorted({word for text in written for word in re.findall(r"<[^<>]*>|\[[A-Z_]+\]|\w+|.", text, re.DOTALL)})
    starts = [text[: len(text) * part // 8] for text in written for part in range(1, 9)]
    return [*starts, *words, *((format.reasoning.start, format.reasoning.end) if format.reasoning else ()), "東", "\\u"]


FORMATS = [(format, pieces(format)) for format in {id(each): each for each in PRESETS.values()}.values()]


def read(data):
    if len(data) < 2:
        return
    (format, words), size = FORMATS[data[0] % len(FORMATS)], data[1] % 7 + 1
    text = "".join(chr(byte) if byte < 128 else words[(byte - 128) % len(words)] for byte in data[2:])
    chunks = [text[start : start + size] for start in range(0, len(text), size)]
    whole, cut = (collect(events_of(format, each, [*TOOLS, TYPED])) for each in ([text], chunks))
    assert whole == cut, text
    assert all(isinstance(json.loads(call.arguments), dict) for call in whole.calls if call.complete), text


if __name__ == "__main__":
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
