"""The parts of a format's description."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from callgate_parsers.bodies import Body
from callgate_parsers.markers import TAG, atoms, common_end, common_start, fill, is_distinctive, through_first_tag


@dataclass(frozen=True)
class CallSyntax:
    """A run of calls is `start body (between body)* end`. Without `between`, each call has a run of its own."""

    start: str
    body: Body
    end: str = ""
    between: str | None = None
    parallel: bool = True  # Whether the model can make several calls in one turn. A grammar asks; the parser does not.

    def __post_init__(self) -> None:
        if isinstance(self.body, type):
            raise TypeError(f"body must be an instance: write {self.body.__name__}(…)")

    @cached_property
    def closers(self) -> tuple[str, ...]:
        """What shows that a body is over. The last tag of `end` is enough, since models skip inner ones."""
        markers = [self.end, self.start if self.between is None else self.between, *TAG.findall(self.end)[-1:]]
        closers = [through_first_tag(marker) for marker in markers if atoms(marker)]
        return tuple(dict.fromkeys(closers))

    @cached_property
    def parts(self) -> tuple[str, str, str, str, str]:
        """The markers as `prefix (opener body closer) separator (opener body closer) suffix`."""
        between = self.end + self.start if self.between is None else self.between
        closer = common_start(between, self.end)
        opener = common_end(between.removeprefix(closer), self.start)
        separator = between.removeprefix(closer).removesuffix(opener)
        return self.start.removesuffix(opener), opener, closer, separator, self.end.removeprefix(closer)

    @property
    def is_marked(self) -> bool:
        return is_distinctive(self.start)

    def write(self, calls: Sequence[tuple[str, str, Mapping[str, Any]]]) -> str:
        """A run of calls, each given as its id, name and arguments."""
        prefix, opener, closer, separator, suffix = self.parts
        written = []
        for index, (id, name, arguments) in enumerate(calls):
            fields = {"id": id, "name": name, "index": str(index)}
            written.append(fill(opener, **fields) + self.body.write(arguments, **fields) + fill(closer, **fields))
        return fill(prefix, id=calls[0][0], name=calls[0][1], index="0") + separator.join(written) + suffix


@dataclass(frozen=True)
class ReasoningSyntax:
    start: str
    end: str
    assumed: bool = False  # Nothing shows that the model reasons. It is read if written, but a grammar omits it.

    def is_open_after(self, prompt: str) -> bool:
        return _ends_with(prompt, self.start)

    def is_open_within(self, reply: str) -> bool:
        """For the beginning of a reply, which the model is to continue."""
        return self.start.strip() in reply.rpartition(self.end.strip())[2]

    def is_closed_after(self, prompt: str) -> bool:
        return _ends_with(prompt, self.end)


THINK = ReasoningSyntax("<think>", "</think>", assumed=True)


@dataclass(frozen=True)
class Envelope:
    """Markers around the parts of a reply that carry nothing themselves."""

    answer_start: str = ""
    answer_end: str = ""
    lead: str = ""  # What begins every part. The prompt ends with it, so the reply's first part comes without.
    hidden: tuple[str, ...] = ()  # Dropped wherever they stand.
    call_stop: str = ""  # The token that ends a turn of calls, if it is not the usual end of a turn.


def _ends_with(text: str, marker: str) -> bool:
    return "".join(text[-4 * len(marker) - 64 :].split()).endswith("".join(marker.split()))
