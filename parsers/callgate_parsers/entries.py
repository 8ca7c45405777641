"""The ways into a run of calls: those that a format states, and the near misses that models really write."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from callgate_parsers.markers import TAG, atoms
from callgate_parsers.syntax import CallSyntax


@dataclass(frozen=True)
class Entry:
    """The marker that leads to the first body. Unless it is `marked`, only a declared name makes a call."""

    marker: str
    syntax: CallSyntax
    marked: bool

    def signs(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """What shows that a call may begin here."""
        sign = f"{self.marker} {self.syntax.body.opening}"
        return (sign,) if atoms(sign) else names


@lru_cache(maxsize=256)
def entries(syntaxes: tuple[CallSyntax, ...]) -> tuple[Entry, ...]:
    stated = [Entry(syntax.start, syntax, syntax.is_marked) for syntax in syntaxes]
    return tuple(dict.fromkeys([*stated, *(entry for syntax in syntaxes for entry in _near_misses(syntax))]))


def _near_misses(syntax: CallSyntax) -> Iterator[Entry]:
    start, end = syntax.start.strip(), syntax.end.strip()
    if syntax.body.opening.startswith("{") and not end.startswith("}"):
        # An array of JSON calls where bare ones were expected, or the reverse.
        if start.endswith("[") and end.startswith("]"):
            other = replace(syntax, start=start[:-1], end=end[1:], between=None)
        else:
            other = replace(syntax, start=f"{start} [", end=f"] {end}", between=",")
        yield Entry(other.start, other, other.is_marked)
    # The outermost tag left out, as in `<function=f>` without `<tool_call>`.
    if (outer := TAG.match(start)) and (rest := start[outer.end() :].lstrip()).startswith("<") and len(rest) > 2:
        yield Entry(rest, syntax, False)
