"""Showing a model's output with the places at which its calls went wrong."""

from collections import defaultdict

from callgate.cli.terminal import harmless
from callgate_parsers.streaming.marks import Mark

_MEANINGS = {
    "repaired": "a slip was repaired here",
    "broken": "the call broke here",
    "lost": "a call was meant, but could not be read from here on",
}
_INDENT = "    "
_LEAD_CHARACTERS = 60  # Of a long line, so many are shown again before a mark.


def marked_output(output: str, marks: list[Mark]) -> str:
    """Return the output, indented, with a line under each mark that points at it."""
    marks_by_line = defaultdict[int, list[Mark]](list)
    for mark in marks:
        marks_by_line[output.rfind("\n", 0, mark.offset) + 1].append(mark)
    shown = []
    start = 0
    for line in output.split("\n"):
        shown.append(harmless(line))
        for mark in marks_by_line[start]:
            shown += _pointer(line, mark.offset - start, _MEANINGS[mark.kind])
        start += len(line) + 1
    return "\n".join(_INDENT + line for line in shown)


def _pointer(line: str, column: int, meaning: str) -> list[str]:
    """A terminal wraps a long line, so the part around the mark is repeated."""
    repeated = []
    lead = harmless(line[:column])
    if len(line) > 2 * _LEAD_CHARACTERS:
        lead = "… " + harmless(line[max(0, column - _LEAD_CHARACTERS) : column])
        repeated = [lead + harmless(line[column : column + _LEAD_CHARACTERS // 3]) + " …"]
    blank_lead = "".join("\t" if character == "\t" else " " for character in lead)
    return [*repeated, f"{blank_lead}^ {meaning}"]
