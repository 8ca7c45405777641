"""One choice of a reply: a generated sequence on its way from token ids to events."""

from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from callgate_parsers.core.events import CallEnd, Event, Reasoning, Text, collect
from callgate_parsers.streaming.parser import Parser
from callgate_router.core.engine import (
    CacheHit,
    Finished,
    Generation,
    Grammar,
    Output,
    Pooled,
    Tokens,
)
from callgate_router.core.errors import unavailable
from callgate_router.core.events import Cached, CallOutcome, Finish, ReplyEvent, Vector
from callgate_router.models.constraints.demands import Demands
from callgate_router.models.constraints.schema_sandbox import run_in_sandbox
from callgate_router.models.constraints.validation import can_check, meets_demands
from callgate_router.replies.calls import CallTracker, unfit_calls
from callgate_router.replies.detokenizer import Detokenizer
from callgate_router.replies.event_log import EventLog
from callgate_router.replies.reasoning_budget import ReasoningBudget
from callgate_router.replies.stop_strings import StopScanner, StopStrings
from callgate_router.replies.token_report import TokenReport

_CHECK_CPU_S = 2
_NATURAL_END = Finish("end")


class PlainTextParser:
    """The parser of a plain completion, in which everything is text."""

    def feed(self, text: str) -> list[Event]:
        return [Text(text)] if text else []

    def finish(self, cut: bool = False) -> list[Event]:
        return []


@dataclass(frozen=True)
class ChoiceOptions:
    """What only some requests ask of a choice."""

    report: TokenReport | None = None
    budget: ReasoningBudget | None = None
    hides_reasoning: bool = False
    takes_no_token: bool = False  # An engine always generates one, which is then dropped.


class Choice:
    """The state of one generated sequence.

    Each token is detokenized, searched for stop strings and parsed. The private methods append to
    one list of `events`, which saves building a list for every token.
    """

    __slots__ = (
        "_demands", "_doubts_grammar", "_finish_if_calls_fail", "_has_unfit_call", "_is_plain",
        "_log", "_stops", "_tokens_at_last_event", "cached_tokens", "calls", "detokenizer",
        "finish", "generation", "needs_check", "options", "output_tokens", "parser",
        "reasoning_tokens",
    )  # fmt: skip

    def __init__(
        self,
        generation: Generation,
        stop_strings: StopStrings | None,
        detokenizer: Detokenizer,
        parser: Parser | None = None,
        calls: CallTracker | None = None,
        options: ChoiceOptions = ChoiceOptions(),
    ) -> None:
        self.generation = generation
        self.output_tokens = 0
        self.cached_tokens = 0
        self.reasoning_tokens = 0
        self.finish: Finish | None = None
        self.needs_check = False  # Whether the last events must pass `check` before they are sent.
        self.calls = calls or CallTracker()
        self.parser = parser or PlainTextParser()
        self.detokenizer = detokenizer
        self._tokens_at_last_event = 0  # The tokens since then count towards the next event.
        self._stops = StopScanner(stop_strings) if stop_strings else None
        self._finish_if_calls_fail = _NATURAL_END
        self._has_unfit_call = False  # Whether a call to a strict tool has failed its check.
        self._demands: Demands | None = None
        self._doubts_grammar = False
        self.options = options
        self._log: EventLog | None = None
        self._is_plain = not (options.report or options.hides_reasoning)  # For speed.

    def keep_events(self) -> None:
        """Have `kept_events` from now on."""
        self._log = self._log or EventLog()
        self._is_plain = False

    @property
    def kept_events(self) -> list[ReplyEvent]:
        """The text, reasoning and calls that the client gets."""
        assert self._log
        return self._log.events

    def constrain(self, grammar: Grammar, demands: Demands) -> None:
        """Hold the generation to a grammar, which enforces these demands."""
        sampling = replace(self.generation.sampling, grammar=grammar)
        self.generation = replace(self.generation, sampling=sampling)
        self._demands = demands
        self.calls.impose(demands.imposed_tools)
        self.keep_events()

    def give_up_grammar(self) -> bool:
        """Go on without it if `strict_tools` added to it, and return whether that was so.

        What the client itself asked for is then checked afterwards.
        """
        demands = self._demands
        if not (demands and demands.imposed_tools and can_check(demands)):
            return False
        imposed = [schema.param for schema in demands.imposed_tools.values()]
        relaxations = replace(demands.relaxations, wholly=(*demands.relaxations.wholly, *imposed))
        self._demands = replace(demands, relaxations=relaxations)
        sampling = replace(self.generation.sampling, grammar=None)
        self.generation = replace(self.generation, sampling=sampling)
        self.doubt_grammar()
        return True

    def doubt_grammar(self) -> None:
        """Check the result where that is possible, since no one engine has seen all of it."""
        self._doubts_grammar = bool(self._demands and can_check(self._demands))

    @property
    def call_outcomes(self) -> list[CallOutcome]:
        """How each call of a finished choice went."""
        return self.calls.outcomes(self.parser, self.was_cut) if self.finish else []

    @property
    def was_cut(self) -> bool:
        """Whether something other than the model ended it."""
        return not self.finish or self.finish.reason in ("length", "stop_string")

    def advance(self, output: Output) -> list[ReplyEvent]:
        """The events that this output gives."""
        events: list[ReplyEvent] = []
        if type(output) is Tokens:
            self._add_tokens(output.ids, events)
        elif isinstance(output, Finished):
            self._add_last_tokens(output, events)
        elif isinstance(output, CacheHit) and not self.cached_tokens:
            self.cached_tokens = output.tokens
            events.append(Cached(output.tokens))
        elif isinstance(output, Pooled):
            events.append(Vector(output.vector))
            self._end(_NATURAL_END, events)
        return events if self._is_plain else self._apply_options(output, events)

    async def check(self, events: list[ReplyEvent], lane: str) -> list[ReplyEvent]:
        """Check the ends of calls and of the reply in `events`, and return what the client gets."""
        if self._doubts_grammar:
            await self._check_what_the_grammar_would_have(lane)
        calls = self.calls.unchecked_strict_calls
        self.calls.unchecked_strict_calls = []
        assert self._demands
        unfit = await unfit_calls(
            calls=calls,
            relaxations=self._demands.relaxations,
            tenant=lane,
            cpu_s=_CHECK_CPU_S,
        )
        self.needs_check = False
        if not unfit:
            return events
        self._has_unfit_call = True
        if self.finish:
            self.finish = self._finish_if_calls_fail
            events[-1] = self.finish
        return [
            CallEnd(event.index, complete=False)
            if type(event) is CallEnd and event.index in unfit
            else event
            for event in events
        ]

    def _apply_options(self, output: Output, events: list[ReplyEvent]) -> list[ReplyEvent]:
        if self.options.hides_reasoning:
            events = [event for event in events if type(event) is not Reasoning]
        if self._log:
            self._log.add(events)
        if self._demands:
            ends_something = self.finish or any(type(event) is CallEnd for event in events)
            if self.calls.unchecked_strict_calls or (self._doubts_grammar and ends_something):
                self.needs_check = True
        if report := self.options.report:
            return report.events(output, self.output_tokens) + events
        return events

    def _add_tokens(self, ids: list[int], events: list[ReplyEvent]) -> None:
        """Take tokens one by one, so that the result does not depend on how steps grouped them."""
        stops = self._stops
        for token in ids:
            self.output_tokens += 1
            text = self.detokenizer.add(token)
            if stops and self.output_tokens > self.generation.sampling.min_tokens:
                text = stops.add(text)
            parsed = self.parser.feed(text)
            if len(parsed) == 1 and type(parsed[0]) is Text:  # For speed.
                self._tokens_at_last_event = self.output_tokens
                events += parsed
            elif parsed:
                self._pass_on(parsed, events)
            if stops and stops.found and not self.finish:
                self._end(Finish("stop_string", stops.found), events)
            if self.finish:
                return

    def _add_last_tokens(self, last: Finished, events: list[ReplyEvent]) -> None:
        """A stop token is counted, but it is not part of the text."""
        if self.options.takes_no_token:
            last = Finished("length", [])
        has_stop_token = last.reason == "stop"
        text_ids = last.ids[:-1] if has_stop_token else last.ids
        self._add_tokens(text_ids, events)
        if not self.finish:
            self.output_tokens += len(last.ids) - len(text_ids)
            self._end(_NATURAL_END if has_stop_token else Finish("length"), events)

    def _pass_on(
        self, parsed: list[Event], events: list[ReplyEvent], finish: Finish = _NATURAL_END
    ) -> None:
        """Add the parser's events. If only one call is allowed, the choice ends after it."""
        for event in parsed:
            if type(event) is Reasoning:
                self.reasoning_tokens += self.output_tokens - self._tokens_at_last_event
            self._tokens_at_last_event = self.output_tokens
            events.append(event if type(event) is Text else self.calls.track(event))
            if self.calls.limit_is_reached:
                self._close(finish, events, may_end_in_calls=True)
                return

    def _end(self, finish: Finish, events: list[ReplyEvent]) -> None:
        """No more text will come, so take what the stop strings and the parser still hold."""
        parsed = self.parser.feed(self._stops.held) if self._stops else []
        parsed = parsed + self.parser.finish(cut=finish.reason != "end")
        self._pass_on(parsed, events, finish)
        if not self.finish:
            self._close(finish, events, may_end_in_calls=finish.reason != "length")

    def _close(self, finish: Finish, events: list[ReplyEvent], may_end_in_calls: bool) -> None:
        self._finish_if_calls_fail = finish
        calls_may_run = self.calls.all_are_well_formed and not self._has_unfit_call
        self.finish = Finish("calls") if may_end_in_calls and calls_may_run else finish
        events.append(self.finish)

    async def _check_what_the_grammar_would_have(self, lane: str) -> None:
        """Raise before a client sees the end of a call or reply that the grammar would forbid."""
        assert self._demands
        model_ended_it = bool(self.finish and self.finish.reason in ("end", "calls"))
        job = partial(meets_demands, self._demands, collect(self.kept_events), model_ended_it)
        if await run_in_sandbox(lane, [job], _CHECK_CPU_S) != [True]:
            self.finish = None
            raise unavailable(
                "The engine was lost, and the rest of the reply did not keep to the request's "
                "schema."
            )
