"""The fair queue in front of an engine, where the requests of all routers meet."""

import asyncio
import time

from callgate_deployments.engines.background import BackgroundWork
from callgate_deployments.engines.fairness import FairSlots
from callgate_deployments.engines.grammar_guard import GrammarTrials, MaskTime
from callgate_deployments.engines.image_reader import ImageReader
from callgate_deployments.engines.interface import LocalEngine
from callgate_deployments.engines.token_admission import TokenAdmission
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import (
    Admitted,
    CacheHit,
    Emit,
    Finished,
    Generation,
    GrammarVerdict,
    Output,
    Started,
    Tokens,
)
from callgate_router.core.errors import (
    EngineDown,
    EngineLost,
    Preempted,
    RequestError,
    queue_is_full,
    unavailable,
)
from callgate_router.core.images import ImageQuery, ImageTokens


class QueuedEngine:
    """An `Engine` that admits a generation at once, and runs it when it gets a slot.

    It also watches for a stall: an engine that has work, and gives no token for too long.
    """

    replica_count = 1

    def __init__(self, engine: LocalEngine, config: ModelConfig, name: str = "local") -> None:
        self.name = name
        self.info = engine.info
        self.context_length = engine.info.context_length
        self.slots = FairSlots(engine.info.slots)
        self.admission = TokenAdmission(engine, config)
        self.prompt_tokens = 0
        self.cached_tokens = 0
        self._engine = engine
        self._config = config
        self._grammar_trials = GrammarTrials(config)
        self._image_reader = ImageReader(engine, config)
        self._mask_time = MaskTime(config)
        self._background = BackgroundWork(self._kv_cache_usage)
        self._generating = 0  # How many generations the engine itself has.
        self._last_progress = time.monotonic()
        self._is_stalled = False
        # One for each generation. It bounds the wait in the queue, and a stall makes it expire.
        self._deadlines: set[asyncio.Timeout] = set()

    @property
    def waiting(self) -> int:
        """How many interactive requests wait for a slot, or for room in the cache."""
        return self.slots.waiting() + self.admission.ledger.sessions_on_hold

    async def check_health(self) -> None:
        """Raise if the engine is dead or has stalled. A stall also fails all its generations."""
        limit_s = self._config.stall_timeout_s
        silence_s = time.monotonic() - self._last_progress
        if self.slots.running.total() and silence_s > limit_s and not self._is_stalled:
            self._is_stalled = True
            for deadline in self._deadlines:
                if not deadline.expired():
                    deadline.reschedule(0)
        if self._is_stalled:
            raise RuntimeError(f"The engine gave no token for {limit_s:g} s.")
        await self._engine.check_health()

    async def try_grammar(self, tenant: str, tag: str) -> GrammarVerdict:
        return await self._grammar_trials.verdict(tenant, tag)

    async def read_image(self, query: ImageQuery) -> ImageTokens:
        self.admission.ledger.sessions.note(query.affinity)  # Its generation should follow.
        return await self._image_reader.read(query)

    async def generate(self, generation: Generation, emit: Emit) -> None:
        await self._engine.check(generation)
        self._check_room(generation)
        may_wait_long = generation.in_background or generation.resumed
        timeout_s = None if may_wait_long else self._config.queue_timeout_s
        try:
            async with asyncio.timeout(timeout_s) as deadline:
                self._deadlines.add(deadline)
                await self.admission.enter(generation, on_admitted=lambda: emit(Admitted()))
                async with self._mask_time.reserved_for(generation):
                    await self._run_in_a_slot(generation, emit, deadline)
        except TimeoutError:
            raise self._timeout_error(generation) from None
        finally:
            self._deadlines.discard(deadline)
            self.admission.leave(generation)

    def _check_room(self, generation: Generation) -> None:
        if self._is_stalled:
            raise unavailable("The engine has hung and is being replaced.", EngineDown)
        if generation.resumed or generation.in_background:
            return  # The client of one has half of the reply, and routers send few of the other.
        if not self.slots.is_full or self._background.has_slots:
            return
        if self.slots.waiting(generation.tenant) >= self._config.max_waiting_requests:
            raise queue_is_full()

    async def _run_in_a_slot(
        self, generation: Generation, emit: Emit, deadline: asyncio.Timeout
    ) -> None:
        slots = self.slots
        if not slots.running.total():  # An idle engine's silence is no stall.
            self._last_progress = time.monotonic()
        if slots.is_full and not generation.in_background:
            self._background.preempt_one()
        await slots.acquire(generation)
        try:
            # An interactive request may have come since a slot was given to one in the background.
            is_in_the_way = generation.in_background and slots.waiting()
            if self._is_stalled or deadline.expired() or is_in_the_way:
                raise TimeoutError
            deadline.reschedule(None)
            if generation.in_background:
                async with self._background.running(generation, deadline):
                    await self._run(generation, emit)
            else:
                await self._run(generation, emit)
        finally:
            slots.release(generation.tenant)

    async def _run(self, generation: Generation, emit: Emit) -> None:
        slots = self.slots
        is_prompt_counted = False

        def count_and_emit(output: Output) -> None:
            nonlocal is_prompt_counted
            self._last_progress = time.monotonic()
            if not is_prompt_counted:
                is_prompt_counted = True
                self.prompt_tokens += len(generation.prompt)
                self._background.prompt_is_read(generation)
                self.admission.prompt_is_read(generation)
            if type(output) is Tokens or type(output) is Finished:
                if slots.is_contended:
                    slots.charge(generation, len(output.ids))
            elif type(output) is CacheHit:
                self.cached_tokens += output.tokens
                slots.charge(generation, -output.tokens)  # A refund of the prompt's cost.
            emit(output)

        self.admission.start(generation)
        emit(Started(self.name, self.info.block_tokens if self.info.cache_tokens else 0))
        self._generating += 1
        try:
            await self._engine.generate(generation, count_and_emit)
        finally:
            self._generating -= 1

    def _kv_cache_usage(self) -> float:
        """An engine measures it at each step, so that of an idle one may be out of date."""
        if self.admission.ledger.sessions_on_hold:
            return 1  # A batch must not take the room for which they wait.
        return self._engine.kv_cache_usage if self._generating else 0

    def _timeout_error(self, generation: Generation) -> RequestError:
        if self._is_stalled:
            return unavailable("The engine hung.", EngineLost)
        if generation.in_background:
            return unavailable("An interactive request needed the slot.", Preempted)
        waited_s = self._config.queue_timeout_s
        return unavailable(f"The request waited {waited_s:g} s for the engine, which is full.")
