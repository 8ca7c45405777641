"""How the replay engine reads prompts: through a modelled cache, and one at a time."""

import asyncio
from collections.abc import Iterable

from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.modelled_cache import Hit, ModelledCache
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Generation
from callgate_router.core.ids import pack_ids
from callgate_router.routing.prefixes import prefixes_of

BLOCK_TOKENS = 16  # As in vLLM on a GPU.
_BLOCK_ENDS = range(BLOCK_TOKENS, 2**31, BLOCK_TOKENS)


class ReplayPrefill:
    """With neither `replay_cache_tokens` nor `replay_prefill_tokens_per_s`, it does nothing."""

    def __init__(self, config: ModelConfig, held: HeldPrefixes) -> None:
        self._config = config
        self._cache = ModelledCache(
            held=held,
            block_tokens=BLOCK_TOKENS,
            device_tokens=config.replay_cache_tokens,
            host_tokens=config.replay_host_cache_tokens,
        )
        self._reading = asyncio.Lock()

    async def read(self, generation: Generation) -> int:
        """Take as long as the prompt's uncached part would, and return the cached tokens."""
        tokens = len(generation.prompt)
        if generation.transfer:
            self.keep(generation)
            return int(generation.transfer)
        async with self._reading:
            hit = self.keep(generation)
            if rate := self._config.replay_prefill_tokens_per_s:
                await asyncio.sleep(hit.work(tokens) / rate)
        # The last token is always computed, since the first of the reply comes from it.
        return min(hit.tokens, (tokens - 1) // BLOCK_TOKENS * BLOCK_TOKENS)

    def keep(self, generation: Generation, reply: Iterable[int] = ()) -> Hit:
        if not self._config.replay_cache_tokens:
            return Hit(tokens=0, from_host=0)
        blocks = prefixes_of(
            ids=generation.prompt + pack_ids(reply),
            salt=generation.cache_salt,
            adapter=generation.adapter,
            images=generation.images,
            lengths=_BLOCK_ENDS,
        )
        return self._cache.use(blocks, generation.prefixes)
