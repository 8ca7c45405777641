"""The parts of a format's description."""

from dataclasses import dataclass

from callgate_parsers.bodies import Body


@dataclass(frozen=True)
class CallSyntax:
    """A run of calls is `start body (between body)* end`.

    Without `between`, each call has a `start` and an `end` of its own.
    """

    start: str
    body: Body
    end: str = ""
    between: str | None = None


@dataclass(frozen=True)
class ReasoningSyntax:
    start: str
    end: str
