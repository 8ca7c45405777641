"""This module models a GPU replica's timing. Its cache and its ledger are Callgate's own."""

import heapq
import math
from collections import deque
from dataclasses import dataclass
from typing import Any

from benchmarks.routing.traces import BLOCK_TOKENS, Turn
from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.modelled_cache import ModelledCache
from callgate_deployments.engines.session_gate import LOOK_EVERY_S, SessionGate
from callgate_deployments.engines.token_ledger import TokenLedger
from callgate_router.core.engine import Generation

CACHE_TOKENS = 1_000_000
PREFILL_TOKENS_PER_S = 16_000
SLOTS = 256
STEP_S = 0.012
_STEP_S_PER_TOKEN = 40e-9  # For each token of the prompts that are running.
_PREFILL_TOKENS_PER_STEP = 8192


@dataclass(eq=False)
class Job:
    turn: Turn
    generation: Generation
    client: Any
    sent_at: float
    entry: Any = None
    cached_tokens: int = 0
    first_token_at: float = 0


class SimulatedReplica:
    """It reads one prompt at a time, and meanwhile gives the others a token for each chunk."""

    def __init__(self, name, clock, setup, on_news, on_end):
        held = HeldPrefixes()
        self.name = name
        self.ledger = TokenLedger(held, CACHE_TOKENS, clock=lambda: clock.now)
        self.requests = 0
        self._cache = ModelledCache(held, BLOCK_TOKENS, CACHE_TOKENS, setup.host_tokens)
        self._gate = SessionGate(
            ledger=self.ledger,
            capacity=lambda: max(CACHE_TOKENS, setup.host_tokens),
            clock=lambda: clock.now,
        )
        self._on_hold = {}
        self._clock = clock
        self._on_news = on_news
        self._on_end = on_end
        self._waiting = deque()
        self._is_reading = False
        self._running = []  # A heap, by the step at which each ends.
        self._running_tokens = 0
        self._steps = 0.0
        self._steps_counted_at = 0.0
        self._next_end = None

    def admit(self, job):
        self.requests += 1
        if self._gate.hold_if_needed(job.generation):
            if not self._on_hold:
                self._clock.after(LOOK_EVERY_S, self._release)
            self._on_hold[job.generation.id] = job
        else:
            self._enqueue(job)
        self._on_news(self, heard=job.generation.id)

    def _release(self):
        for generation in self._gate.release():
            self._enqueue(self._on_hold.pop(generation.id))
            self._on_news(self)
        if self._on_hold:
            self._clock.after(LOOK_EVERY_S, self._release)

    def _enqueue(self, job):
        job.entry = self.ledger.add(job.generation)
        self.ledger.start(job.entry)  # With so many slots, it goes straight to the engine.
        self._waiting.append(job)
        if not self._is_reading:
            self._count_steps()
            self._go_on()

    @property
    def _step_s(self):
        return STEP_S + _STEP_S_PER_TOKEN * self._running_tokens

    def _count_steps(self):
        self._steps += (self._clock.now - self._steps_counted_at) / self._step_s

    def _go_on(self):
        self._clock.cancel(self._next_end)
        self._steps_counted_at = self._clock.now
        while self._running and self._running[0][0] <= self._steps + 1e-6:
            self._end(heapq.heappop(self._running)[-1])
        if self._waiting and self._has_room_for(self._waiting[0]):
            self._read_prompt(self._waiting.popleft())
        elif self._running:
            steps_left = self._running[0][0] - self._steps
            self._next_end = self._clock.after(steps_left * self._step_s, self._reach_next_end)

    def _has_room_for(self, job):
        fits = self._running_tokens + job.turn.prompt_tokens <= CACHE_TOKENS
        return fits and len(self._running) < SLOTS

    def _reach_next_end(self):
        self._count_steps()
        self._go_on()
        self._on_news(self)

    def _read_prompt(self, job):
        hit = self._cache.use(job.turn.blocks, job.generation.prefixes)
        job.cached_tokens = hit.tokens
        steps = max(1, math.ceil((job.turn.prompt_tokens - hit.tokens) / _PREFILL_TOKENS_PER_STEP))
        seconds = hit.work(job.turn.prompt_tokens) / PREFILL_TOKENS_PER_S + steps * self._step_s
        self._is_reading = True
        self._clock.after(seconds, self._give_first_token, job, steps)

    def _give_first_token(self, job, steps):
        job.first_token_at = self._clock.now
        self.ledger.prompt_is_read(job.entry)
        self._is_reading = False
        self._steps += steps
        self._running_tokens += job.turn.prompt_tokens
        last_step = self._steps + job.turn.output_tokens - 1
        heapq.heappush(self._running, (last_step, job.generation.id, job))
        self._go_on()
        self._on_news(self)

    def _end(self, job):
        self._cache.use(job.turn.blocks, job.generation.prefixes)
        self.ledger.remove(job.entry)
        self.requests -= 1
        self._running_tokens -= job.turn.prompt_tokens
        self._on_end(job)
