"""Keeping the generations of batches out of the way of interactive ones."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from callgate_router.core.engine import Generation

# An engine reads prompts in the order of their arrival, so an interactive one waits for these.
_MAX_UNREAD_TOKENS = 2048
_MAX_KV_CACHE_USAGE = 0.8  # The rest is left for interactive requests.
_LOOK_AT_CACHE_EVERY_S = 0.1


class BackgroundWork:
    """The background generations that have a slot on one engine."""

    def __init__(self, kv_cache_usage: Callable[[], float]) -> None:
        self._kv_cache_usage = kv_cache_usage
        self._running: dict[asyncio.Timeout, None] = {}  # Their deadlines. The newest comes last.
        self._unread_tokens: dict[str, int] = {}  # By the id of the generation.
        self._next_to_start = asyncio.Lock()
        self._has_read_a_prompt = asyncio.Event()

    @property
    def has_slots(self) -> bool:
        return bool(self._running)

    @asynccontextmanager
    async def running(
        self, generation: Generation, deadline: asyncio.Timeout
    ) -> AsyncIterator[None]:
        """Wait until the engine has room for the prompt. `preempt_one` makes `deadline` expire."""
        self._running[deadline] = None
        try:
            await self._wait_for_room(generation)
            yield
        finally:
            self._running.pop(deadline, None)
            self.prompt_is_read(generation)

    def prompt_is_read(self, generation: Generation) -> None:
        if self._unread_tokens.pop(generation.id, None):
            self._has_read_a_prompt.set()

    def preempt_one(self) -> None:
        """Free the newest one's slot."""
        if deadline := next((each for each in reversed(self._running) if not each.expired()), None):
            del self._running[deadline]
            deadline.reschedule(0)

    async def _wait_for_room(self, generation: Generation) -> None:
        tokens = len(generation.prompt)
        unread = self._unread_tokens
        async with self._next_to_start:
            while unread and sum(unread.values()) + tokens > _MAX_UNREAD_TOKENS:
                self._has_read_a_prompt.clear()
                await self._has_read_a_prompt.wait()
            while self._kv_cache_usage() > _MAX_KV_CACHE_USAGE:
                await asyncio.sleep(_LOOK_AT_CACHE_EVERY_S)
            unread[generation.id] = tokens
