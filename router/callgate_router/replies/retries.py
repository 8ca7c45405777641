"""Going on from the tokens so far, when a generation loses its replica or is interrupted."""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from callgate_router.accounting.metrics import RequestSeries
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import (
    Admitted,
    Emit,
    Engine,
    Finished,
    Generation,
    Pooled,
    Started,
    Tokens,
    Update,
    new_order_id,
)
from callgate_router.core.errors import (
    EngineDown,
    EngineLost,
    Preempted,
    RequestError,
    no_replica,
    unavailable,
)
from callgate_router.core.ids import pack_ids
from callgate_router.replies.choice import Choice
from callgate_router.replies.reasoning_budget import ReasoningEnded

PAUSE_S = 0.25  # Before a retry, so that the router has noticed that the replica is gone.
# A request whose engine dies before it gains a token may be what killed it. More often it is a
# bystander, so it gets one more engine.
_MAX_SUSPICIOUS_LOSSES = 1


class RetriedGeneration:
    """One choice's generation, on as many replicas as it takes."""

    __slots__ = (
        "_choice", "_emit", "_has_started", "_is_admitted", "_is_finished", "_is_resumed", "tokens",
    )  # fmt: skip

    def __init__(self, choice: Choice) -> None:
        self.tokens = pack_ids([])  # All that have arrived, whether or not the choice read them.
        self._choice = choice
        self._emit: Emit = _ignore
        self._is_finished = False
        self._is_resumed = False
        # How far the present try has come.
        self._is_admitted = False
        self._has_started = False

    async def run(
        self,
        engine: Engine,
        config: ModelConfig,
        emit: Emit,
        series: RequestSeries,
        should_give_up: Callable[[], bool],
    ) -> None:
        """Generate to the end, or raise the error of the last try."""
        generation = self._choice.generation
        losses = 0
        suspicious_losses = 0
        searching_since = time.monotonic()
        while True:
            if should_give_up():
                raise no_replica()
            tokens_before = len(self.tokens)
            self._is_admitted = self._has_started = False
            try:
                await self._try(engine, generation, emit)
                return
            except EngineDown:
                if time.monotonic() - searching_since > config.queue_timeout_s:
                    raise
            except (Preempted, ReasoningEnded) as interruption:
                if self._is_finished:
                    return
                if isinstance(interruption, Preempted):
                    series.preemptions.inc()
                searching_since = time.monotonic()
                generation = self._remainder()
                continue
            except EngineLost:
                if self._is_finished:
                    return
                losses += 1
                only_waited = self._is_admitted and not self._has_started
                if len(self.tokens) > tokens_before:
                    suspicious_losses = 0
                elif not only_waited:
                    suspicious_losses += 1
                if suspicious_losses > _MAX_SUSPICIOUS_LOSSES:
                    raise _kills_engines() from None
                if losses > config.max_retries:
                    raise
                if self.tokens:
                    self._choice.doubt_grammar()
                searching_since = time.monotonic()
                series.resumed_streams.inc()
            except RequestError as error:
                # This is `grammar_dead_end`, which the client must not get for an imposed schema.
                is_dead_end = (
                    error.code == "invalid_schema" and self.tokens and generation.sampling.grammar
                )
                if not (is_dead_end and self._choice.give_up_grammar()):
                    raise
            await asyncio.sleep(PAUSE_S)
            generation = self._remainder()

    async def _try(self, engine: Engine, generation: Generation, emit: Emit) -> None:
        self._emit = emit
        try:
            if budget := self._choice.options.budget:
                await budget.generate(engine, generation, self._receive)
            else:
                await engine.generate(generation, self._receive)
        finally:
            self._emit = _ignore  # It refers back to this object.

    def _receive(self, update: Update) -> None:
        if type(update) is Tokens:
            self.tokens.extend(update.ids)
        elif type(update) is Finished:
            self.tokens.extend(update.ids)
            self._is_finished = True
        elif type(update) is Pooled:
            self._is_finished = True
        elif type(update) is Admitted:
            self._is_admitted = True
            self._has_started = False  # A prefiller may have started it before.
        elif type(update) is Started:
            self._has_started = True
        elif self._is_resumed:
            return  # It is a `CacheHit`, and the first try's count stands.
        self._emit(update)

    def _remainder(self) -> Generation:
        """The generation that goes on from the tokens that have arrived."""
        first = self._choice.generation
        count = len(self.tokens)
        sampling = first.sampling
        if count:
            self._is_resumed = True
            sampling = replace(
                sampling,
                max_tokens=sampling.max_tokens and sampling.max_tokens - count,
                min_tokens=max(0, sampling.min_tokens - count),
                # With the same seed it would draw the same random numbers again.
                seed=None if sampling.seed is None else (sampling.seed + (count << 32)) % 2**63,
                prompt_logprobs=None,
            )
        return replace(
            first,
            id=new_order_id(),
            prompt=first.prompt + self.tokens,
            sampling=sampling,
            resumed=count,
        )


def _ignore(update: Update) -> None:
    pass


def _kills_engines() -> RequestError:
    error = unavailable("Two engines in a row failed as they began this request.")
    error.headers["x-should-retry"] = "false"  # The official SDKs would send it to two more.
    return error
