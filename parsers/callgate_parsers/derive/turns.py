"""A template's turns with their frame taken off: the reasoning in front, and the end of the turn behind."""

from collections.abc import Collection

from callgate_parsers.cursor import Cursor
from callgate_parsers.derive.probes import ANSWER, FIRST, SECOND, THOUGHT, Prober, Reply
from callgate_parsers.derive.reasoning import find_reasoning
from callgate_parsers.markers import TAG, pieces
from callgate_parsers.syntax import Envelope


class Turns:
    def __init__(self, prober: Prober, end_tokens: Collection[str]) -> None:
        self.prober = prober
        self.lead = _lead(prober)
        self.reasoning = find_reasoning(prober, self.lead)
        head, _, tail = self._unreasoned(prober.output(Reply(ANSWER))).partition(ANSWER)
        # Whatever follows an answer ends the turn, but for a tag that closes one before the answer.
        tags = TAG.findall(tail)
        closes = len(tags) > 1 and TAG.search(head.removeprefix(self.lead))
        self._stops = [stop for stop in (*end_tokens, *((tags[1:] if closes else tags) or [tail.strip()])) if stop]
        self.call_stop = self._call_stop() if any(stop in tail for stop in self._stops) else ""

    def _call_stop(self) -> str:
        """Where answers end with a token and calls do not end with the same one, their last tag is its counterpart."""
        tail = self.prober.output(Reply(calls=(FIRST,))).rpartition(FIRST.arguments["qzkeyb"])[2].rstrip()
        last = pieces(tail)[-1] if tail else ""
        two = self.prober.output(Reply(calls=(FIRST, SECOND)))
        is_own = TAG.fullmatch(last) and not any(stop in tail for stop in self._stops)
        closes_something = last.startswith(("</", "[/")) or (two.count(last) > 1 and not self.lead)
        return last if is_own and not closes_something else ""

    def written(self, reply: Reply) -> str:
        """What the model writes for this reply, less the token that ends its turn."""
        text = self.prober.output(reply)
        words = [reply.content, *(word for call in reply.calls for word in (call.name, *call.arguments))]
        last = max(text.rfind(word) if word else 0 for word in words)
        ends = [place for stop in (*self._stops, self.call_stop) if stop and (place := text.find(stop, last)) >= 0]
        return text[: min(ends, default=None)]

    def spoken(self, reply: Reply) -> str:
        """The same from its lead on, less the markers of reasoning that is empty."""
        return self._unreasoned(self.written(reply))

    def _unreasoned(self, output: str) -> str:
        text = self.lead + output
        if (rest := without_start(text, f"{self.reasoning.start} {self.reasoning.end}")) != text:
            return rest
        return without_start(text, self.reasoning.end)

    def is_reasoning(self, before: str) -> bool:
        """Whether the text that follows `before` is reasoning."""
        return self.reasoning.is_open_after(before)

    def is_parted_by_a_stop(self, between: str) -> bool:
        return any(stop and stop in between for stop in (*self._stops, self.call_stop))

    @property
    def envelope(self) -> Envelope:
        start, found, end = self.spoken(Reply(ANSWER)).partition(ANSWER)
        start, end = (text if found and text.strip() else "" for text in (start, end))
        return Envelope(start.lstrip(), end.rstrip(), self.lead, (), self.call_stop)


def without_start(text: str, marker: str) -> str:
    cursor = Cursor()
    cursor.push(text)
    cursor.closed = True
    next(cursor.accept(marker), None)
    return text[cursor.tell() :]


def _lead(prober: Prober) -> str:
    """The end of the generation prompt, if it comes again between two parts of one reply."""
    header = prober.prompt.removeprefix(prober.question_end).rstrip()
    gaps = (
        (Reply(ANSWER, THOUGHT), THOUGHT, ANSWER),
        (Reply("", THOUGHT, (FIRST,)), THOUGHT, FIRST.name),
        (Reply(calls=(FIRST, SECOND)), FIRST.arguments["qzkeyb"], SECOND.name),
    )
    parts = pieces(header)
    for reply, first, second in gaps:
        output = prober.output(reply)
        before, _, rest = output.partition(first)
        gap, found, _ = rest.partition(second)
        ends = ("".join(parts[place:]).lstrip() for place in range(len(parts)))
        lead = next((end for end in ends if found and end in gap), "")
        # What follows it must begin as the reply's first part does, or the likeness is chance.
        again = gap.rpartition(lead)[2] if lead else ""
        alone = prober.output(Reply(reply.content, calls=reply.calls[-1:])).partition(second)[0]
        if len(lead) > 1 and _skeleton(again) == _skeleton(alone) and (before.strip() or first != THOUGHT):
            return lead
    return ""


def _skeleton(text: str) -> list[str]:
    return [piece for piece in pieces(text) if not (piece.isspace() or piece.isdigit())]
