"""Markers, which are the fixed texts of a format, such as `<tool_call>` or `[TOOL_CALLS]`.

A marker is a plain string, spelled as the chat template spells it. Models are careless about
whitespace, so the parser does not compare it character by character. It cuts the marker into
*atoms*, and allows any whitespace before each:

    atoms('<tool_call> [{"name"') == ("<tool_call>", "[", "{", '"name"')

A marker can also hold *placeholders* for the parts that vary, as in `[CALL_ID]{id}[ARGS]`. The
parser accepts any word there, and `fill` puts the real value in when a call is written.
"""

import re
from functools import lru_cache

# Each placeholder, with the pattern for the first character after its value.
PLACEHOLDER_ENDS = {
    "{id}": re.compile(r"[^\w-]"),
    "{index}": re.compile(r"\D"),
    "{name}": re.compile(r"[^\w.-]"),
    "{key}": re.compile(r"[^\w.-]"),
}
PLACEHOLDER = re.compile(r"(\{(?:id|index|name|key)\})")

# What looks like one special token: `<think>`, `<|im_end|>` or `[TOOL_CALLS]`.
TOKEN = re.compile(r"<[^<>\s]+>|\[[A-Z_/][A-Z_/ ]*[A-Z]\]")
# A tag is usually one such token. But some formats have tokens only for a tag's brackets, and
# write `<think>` as `<|open|>think<|sep|>`.
TAG = re.compile(rf"<\|?(?:open|close)\|?>\w+<[^<>\s]+>|{TOKEN.pattern}")

_JSON_PUNCTUATION = r"\[\]{},:"
_ATOM = re.compile(rf"{TAG.pattern}|[{_JSON_PUNCTUATION}]|<?[^\s<{_JSON_PUNCTUATION}]+|<")
MATCHES_NOTHING = "(?!)"


@lru_cache(maxsize=4096)
def atoms(marker: str) -> tuple[str, ...]:
    """Cut a marker into placeholders, tags, JSON punctuation and the words between them.

    A marker that is empty or only whitespace has no atoms.
    """
    found = []
    for part in PLACEHOLDER.split(marker):
        if part in PLACEHOLDER_ENDS:
            found.append(part)
        else:
            found += _ATOM.findall(part)
    return tuple(found)


@lru_cache(maxsize=4096)
def marker_pattern(marker: str) -> re.Pattern[str] | None:
    """Return a pattern for the marker, or for a beginning of it at the end of a text.

    Its one group matches only if the marker is whole. A marker with a placeholder has no pattern.
    """
    if PLACEHOLDER.search(marker):
        return None
    steps = []
    for atom in atoms(marker):
        steps += [r"[ \t\r\n]*+", *(rf"(?:{re.escape(character)}|\Z)" for character in atom)]
    last_step = rf"(?:({re.escape(atoms(marker)[-1][-1])})|\Z)" if steps else "()"
    return re.compile("".join(steps[:-1]) + last_step)


def fill(marker: str, **values: str) -> str:
    """Replace the marker's placeholders with values. One that is given no value stays."""
    if "{" not in marker:
        return marker
    return PLACEHOLDER.sub(lambda found: values.get(found[0][1:-1], found[0]), marker)


@lru_cache(maxsize=4096)
def is_distinctive(marker: str) -> bool:
    """Return whether the marker can be told from prose. ASCII punctuation alone cannot."""
    fixed_text = PLACEHOLDER.sub("", marker)
    return any(character.isalnum() or not character.isascii() for character in fixed_text)


def through_first_tag(marker: str) -> str:
    """Return the marker up to the end of its first tag, or all of it if it has no tag."""
    tag = TAG.search(marker)
    return marker[: tag.end()] if tag else marker


def leading_space(marker: str) -> str:
    return marker[: len(marker) - len(marker.lstrip())]


def trailing_space(marker: str) -> str:
    return marker[len(marker.rstrip()) :]


@lru_cache(maxsize=1024)
def start_pattern(markers: tuple[str, ...]) -> re.Pattern[str]:
    """Return a pattern for the places where one of the markers may begin.

    It looks only for first atoms, and also matches one that the end of the text cuts short. So a
    match is a place to stop copying and look closer, not proof of a marker.
    """
    first_atoms = sorted({atoms(marker)[0] for marker in markers if atoms(marker)})
    return re.compile("|".join(map(whole_or_cut, first_atoms)) or MATCHES_NOTHING)


def whole_or_cut(literal: str) -> str:
    """Return a regular expression for the literal, or for a beginning of it that ends the text."""
    rest = "".join(rf"(?:{re.escape(character)}|\Z)" for character in literal[1:])
    return re.escape(literal[0]) + rest
