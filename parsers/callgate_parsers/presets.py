"""Formats by name."""

from difflib import get_close_matches

from callgate_parsers.bodies.json_call import JsonCall
from callgate_parsers.format import Format, FormatError
from callgate_parsers.syntax import CallSyntax, ReasoningSyntax

PRESETS = {
    "hermes": Format(
        (CallSyntax("<tool_call>\n", JsonCall(), "\n</tool_call>"),), ReasoningSyntax("<think>", "</think>")
    ),
}


def get_format(name: str) -> Format:
    if name not in PRESETS:
        nearest = get_close_matches(name, PRESETS, n=1, cutoff=0)[0]
        raise FormatError(f"there is no format named {name!r}; did you mean {nearest!r}?")
    return PRESETS[name]
