"""The ways in which a run of calls can begin: as the format states, or with a common mistake."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from callgate_parsers.core.markers import atoms
from callgate_parsers.streaming.syntax import CallSyntax


@dataclass(frozen=True)
class RunStart:
    """A marker that can stand before the first body of a run, and the syntax of that run."""

    marker: str
    syntax: CallSyntax
    # Whether the marker shows that a call is meant. If not, only a declared name makes a call.
    marked: bool
    is_near_miss: bool = False

    def triggers(self, tool_names: tuple[str, ...] = ()) -> tuple[str, ...]:
        """Return the texts at which such a run may begin.

        That is the marker with the body's opening. If both are empty, it is any tool's name.
        """
        trigger = f"{self.marker} {self.syntax.body.opening}"
        return (trigger,) if atoms(trigger) else tool_names


@lru_cache(maxsize=256)
def run_starts(syntaxes: tuple[CallSyntax, ...]) -> tuple[RunStart, ...]:
    """Return the starts to try, in order: those that the syntaxes state, then their near misses."""
    starts = [RunStart(syntax.start, syntax, syntax.is_marked) for syntax in syntaxes]
    for syntax in syntaxes:
        starts += _near_misses(syntax)
    return tuple(dict.fromkeys(starts))


def _near_misses(syntax: CallSyntax) -> Iterator[RunStart]:
    """Yield the starts that models really write in place of the syntax's own."""
    start = syntax.start.strip()
    end = syntax.end.strip()

    # An array of JSON calls where bare ones were expected, or the reverse.
    if syntax.body.opening.startswith("{") and not end.startswith("}"):
        if start.endswith("[") and end.startswith("]"):
            variant = replace(syntax, start=start[:-1], end=end[1:], between=None)
        else:
            variant = replace(syntax, start=f"{start} [", end=f"] {end}", between=",")
        yield RunStart(variant.start, variant, variant.is_marked, is_near_miss=True)
