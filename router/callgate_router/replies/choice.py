"""One generated sequence, on its way from token ids to events."""

from callgate_parsers.events import CallEnd, Event, Reasoning, Text, collect
from callgate_parsers.parser import Parser, StreamParser
from callgate_router.engine import Generation, Logprob, Output
from callgate_router.errors import unavailable
from callgate_router.events import Cached, Finish, Logprobs, ReplyEvent, ScoredToken
from callgate_router.formats.audit import Audit
from callgate_router.replies.calls import CallOutcome, Calls
from callgate_router.replies.detokenizer import Detokenizer
from callgate_router.replies.stops import StopStrings
from callgate_router.request import Decoding

_END = Finish("end")
_LOWEST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks.


class Verbatim:
    """The parser of a plain completion."""

    def feed(self, text: str) -> list[Event]:
        return [Text(text)] if text else []

    def finish(self, cut: bool = False) -> list[Event]:
        return []


class Choice:
    def __init__(
        self,
        generation: Generation,
        decoding: Decoding,
        detokenizer: Detokenizer,
        parser: Parser | None = None,
        calls: Calls | None = None,
        audit: Audit | None = None,
    ) -> None:
        self.generation = generation
        self.output_tokens = 0
        self.cached_tokens = 0
        self.reasoning_tokens = 0
        self._told_tokens = 0  # Those up to the last event. The others count as the next event's.
        self.finish: Finish | None = None
        self._detokenizer = detokenizer
        self._stops = StopStrings(decoding.stop, decoding.include_stop) if decoding.stop else None
        self._parser = parser or Verbatim()
        self._calls = calls or Calls()
        self.lost_its_grammar = False  # Set when it goes on, on another replica.
        self._audit = audit if generation.sampling.grammar else None
        self._audited: list[ReplyEvent] = []

    @property
    def can_do_without_grammar(self) -> bool:
        return not self._audit or self._audit.is_possible

    @property
    def call_outcomes(self) -> list[CallOutcome]:
        """Also of the marked calls that were too broken to go out as calls, which a plugin's class does not report."""
        if not self.finish:
            return []
        lost = self._parser.lost_calls if isinstance(self._parser, StreamParser) else []
        return self._calls.outcomes(lost, cut=self.finish.reason in ("length", "stop_string"))

    def advance(self, output: Output) -> list[ReplyEvent]:
        """The events of one step. Tokens are taken one by one, so that no result depends on their grouping."""
        events: list[ReplyEvent] = []
        if output.cached_tokens and not self.cached_tokens:
            self.cached_tokens = output.cached_tokens
            events.append(Cached(self.cached_tokens))
        tokens = output.tokens[:-1] if output.finish == "stop" else output.tokens
        for place, token in enumerate(tokens):
            self.output_tokens += 1
            if output.logprobs:
                events.append(Logprobs([self._scored(token, output.logprobs[place])]))
            self._add(self._detokenizer.add(token), events)
            if self.finish:
                break
        if output.finish and not self.finish:
            self.output_tokens += len(output.tokens) - len(tokens)
            self._end(Finish("end" if output.finish == "stop" else "length"), events)
        if self._audit:
            self._check(self._audit, events)
        return events

    def _check(self, audit: Audit, events: list[ReplyEvent]) -> None:
        """Raises before a client sees the end of a call, or of the reply, that the grammar would not have allowed."""
        self._audited += events
        if self.lost_its_grammar and (self.finish or any(type(event) is CallEnd for event in events)):
            ended = bool(self.finish and self.finish.reason in ("end", "calls"))
            if not audit.passes(collect(self._audited), ended):
                self.finish = None
                raise unavailable(
                    "The engine was lost, and the rest of the reply did not keep to the request's schema."
                )

    def _add(self, text: str, events: list[ReplyEvent]) -> None:
        stops = self._stops
        if stops and self.output_tokens > self.generation.sampling.min_tokens:
            text = stops.add(text)
        self._pass_on(self._parser.feed(text), events)
        if stops and stops.found and not self.finish:
            self._end(Finish("stop_string", stops.found), events)

    def _pass_on(self, parsed: list[Event], events: list[ReplyEvent], finish: Finish = _END) -> None:
        for event in parsed:
            if type(event) is Reasoning:
                self.reasoning_tokens += self.output_tokens - self._told_tokens
            self._told_tokens = self.output_tokens
            events.append(event if type(event) is Text else self._calls.see(event))
            if self._calls.done:
                self._close(_END if self._calls.are_whole else finish, events)
                return

    def _end(self, finish: Finish, events: list[ReplyEvent]) -> None:
        parsed = self._parser.feed(self._stops.held) if self._stops else []
        self._pass_on(parsed + self._parser.finish(cut=finish.reason != "end"), events, finish)
        if not self.finish:
            self._close(finish, events)

    def _close(self, finish: Finish, events: list[ReplyEvent]) -> None:
        if finish.reason != "length" and self._calls.are_whole:
            finish = Finish("calls")
        self.finish = finish
        events.append(finish)

    def _scored(self, token: int, logprob: Logprob) -> ScoredToken:
        pieces = self._detokenizer.pieces
        others = tuple(ScoredToken(pieces[id], max(value, _LOWEST_LOGPROB)) for id, value in logprob.alternatives)
        return ScoredToken(pieces[token], max(logprob.value, _LOWEST_LOGPROB), others)
