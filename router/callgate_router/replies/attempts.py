"""Seeing a generation through: when its replica is lost, another goes on from the tokens that have arrived."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Emit, Engine, Generation, Output
from callgate_router.errors import EngineGone, EngineLost
from callgate_router.ids import pack
from callgate_router.replies.choice import Choice

PAUSE_S = 0.25  # For the router to notice that the replica is gone.
_SUSPECT_RETRIES = 2  # A request whose engines die before it gains a token may be what kills them.


class Attempts:
    def __init__(self, choice: Choice) -> None:
        self.tokens = pack([])  # All that have arrived, read or not.
        self.finished = False
        self._choice = choice
        self._admitted = self._started = False  # In this attempt. One that only waited cannot be to blame.
        self._resumed = False

    async def run(self, engine: Engine, config: ModelConfig, emit: Emit, retried: Callable[[], None]) -> None:
        generation = self._choice.generation
        retries = suspicions = 0
        searching = time.monotonic()
        while True:
            before, self._admitted, self._started = len(self.tokens), False, False
            try:
                return await engine.generate(generation, partial(self._receive, emit))
            except EngineGone:
                if time.monotonic() - searching > config.queue_timeout_s:
                    raise
            except EngineLost:
                if self.finished:
                    return None
                retries += 1
                suspicions = 0 if len(self.tokens) > before else suspicions + (self._started or not self._admitted)
                hopeless = bool(self.tokens) and not self._choice.can_do_without_grammar
                if retries > config.max_retries or suspicions > _SUSPECT_RETRIES or hopeless:
                    raise
                searching = time.monotonic()
                retried()
            await asyncio.sleep(PAUSE_S)
            generation = self._remainder()

    def _receive(self, emit: Emit, output: Output) -> None:
        if output.tokens or output.finish:
            self.tokens.extend(output.tokens)
            self.finished = bool(output.finish)
            if self._resumed and output.cached_tokens:
                output = replace(output, cached_tokens=0)  # The first attempt's count stands.
        else:
            self._admitted = True
            self._started = self._started or bool(output.started_on)
        emit(output)

    def _remainder(self) -> Generation:
        """An engine starts a grammar afresh, so the rest goes without, and the choice checks the result."""
        first, count = self._choice.generation, len(self.tokens)
        sampling = first.sampling
        if count:
            self._resumed = self._choice.lost_its_grammar = True
            sampling = replace(
                sampling,
                max_tokens=sampling.max_tokens and sampling.max_tokens - count,
                min_tokens=max(0, sampling.min_tokens - count),
                seed=None if sampling.seed is None else (sampling.seed + (count << 32)) % 2**63,
                grammar=None,
            )
        id = os.urandom(12)
        return replace(
            first, id=id.hex(), prompt=first.prompt + self.tokens, sampling=sampling, affinity=id, resumed=count
        )
