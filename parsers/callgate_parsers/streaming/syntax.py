"""The parts of a format's description: its calls, its reasoning, and the markers around them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from callgate_parsers.bodies import Body
from callgate_parsers.bodies.run_markers import RunMarkers
from callgate_parsers.core.comparison import common_prefix, common_suffix
from callgate_parsers.core.markers import fill, is_distinctive

# How much of a prompt's end is searched for a marker. Both leave room for whitespace.
_TAIL_PER_MARKER_CHARACTER = 4
_TAIL_MARGIN = 64


class RunParts(NamedTuple):
    """A run's markers, divided into those of the whole run and those of each call:

    prefix (opener BODY closer) separator (opener BODY closer) suffix
    """

    prefix: str
    opener: str
    closer: str
    separator: str
    suffix: str


@dataclass(frozen=True)
class CallSyntax:
    """How a run of calls is written: `start body (between body)* end`.

    If `between` is None, each call is a run of its own, with its own `start` and `end`. The markers
    may hold the placeholders `{id}`, `{index}` and `{name}`. Two examples:

        CallSyntax("<tool_call>", JsonCall(), "</tool_call>")
        CallSyntax("[TOOL_CALLS][", JsonCall(), "]", between=", ")
    """

    start: str
    body: Body = field(hash=False)  # For speed: every new parser hashes its syntaxes.
    end: str = ""
    between: str | None = None
    # Whether the model can make several calls in one turn. Grammars obey this, and the parser
    # reads several regardless.
    parallel: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.body, type):
            raise TypeError(f"body must be an instance: write {self.body.__name__}(…)")

    @cached_property
    def is_marked(self) -> bool:
        """Whether `start` shows that a call is meant, as `<tool_call>` does and `[` does not."""
        return is_distinctive(self.start)

    @cached_property
    def markers(self) -> RunMarkers:
        between = self.end + self.start if self.between is None else self.between
        return RunMarkers(self.start, between, self.end)

    @cached_property
    def parts(self) -> RunParts:
        """The markers, divided so that each call's own can be filled with its name and id.

        What follows every body is the closer, and what precedes every body is the opener.
        """
        between = self.markers.between
        closer = common_prefix(between, self.end)
        after_closer = between.removeprefix(closer)
        opener = common_suffix(after_closer, self.start)
        return RunParts(
            prefix=self.start.removesuffix(opener),
            opener=opener,
            closer=closer,
            separator=after_closer.removesuffix(opener),
            suffix=self.end.removeprefix(closer),
        )

    def write(self, calls: Sequence[tuple[str, str, Mapping[str, Any]]]) -> str:
        """Return the text of a run of calls, each given as its id, name and arguments."""
        parts = self.parts
        texts = []
        for index, (id, name, arguments) in enumerate(calls):
            fields = {"id": id, "name": name, "index": str(index)}
            body = self.body.write(arguments, **fields)
            texts.append(fill(parts.opener, **fields) + body + fill(parts.closer, **fields))
        first_id, first_name, _ = calls[0]
        prefix = fill(parts.prefix, id=first_id, name=first_name, index="0")
        return prefix + parts.separator.join(texts) + parts.suffix


@dataclass(frozen=True)
class ReasoningSyntax:
    """The markers around a model's reasoning, such as `<think>` and `</think>`."""

    start: str
    end: str
    # True if nothing shows that the model reasons. The parser still reads such reasoning, but a
    # grammar does not offer it.
    assumed: bool = False

    def is_open_after(self, prompt: str) -> bool:
        """Return whether the prompt opens reasoning, so that the reply begins inside it."""
        return _ends_with(prompt, self.start)

    def is_closed_after(self, prompt: str) -> bool:
        """Return whether the prompt closes reasoning, which is how templates turn it off."""
        return _ends_with(prompt, self.end)

    def is_open_within(self, reply: str) -> bool:
        """Return whether an unfinished reply, which the model will continue, stops in reasoning."""
        after_last_end = reply.rpartition(self.end.strip())[2]
        return self.start.strip() in after_last_end


THINK = ReasoningSyntax("<think>", "</think>", assumed=True)
"""The reasoning of a format that states none."""


@dataclass(frozen=True)
class Envelope:
    """The markers that frame the parts of a reply, and that the client never sees.

    Most formats have none. Some wrap the answer in `answer_start` and `answer_end`.

    A format with *channels*, such as that of gpt-oss, writes the reasoning, the answer and each
    call as a message of its own. Each begins with the same text, the `lead`, which is therefore
    also the beginning of the format's start markers. The prompt ends with the lead, so the first
    part of a reply comes without it.
    """

    answer_start: str = ""
    answer_end: str = ""
    lead: str = ""
    # Markers that are dropped wherever they stand in the answer.
    hidden: tuple[str, ...] = ()
    # The token that ends a turn of calls, if that is not the usual end of a turn.
    call_stop: str = ""

    def opened_by(self, prompt: str) -> str:
        """Return the beginning of the reply's first marker, if the prompt has written it."""
        if self.lead:
            return self.lead
        return self.answer_start.strip() if _ends_with(prompt, self.answer_start) else ""


def _ends_with(text: str, marker: str) -> bool:
    """Return whether the text ends with the marker, ignoring all whitespace."""
    tail_length = _TAIL_PER_MARKER_CHARACTER * len(marker) + _TAIL_MARGIN
    tail = "".join(text[-tail_length:].split())
    return tail.endswith("".join(marker.split()))
