"""Keeping one tenant's grammars from crashing an engine, or slowing it for the others."""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec
from threading import Lock

from cachetools import TTLCache
from msgspec.structs import replace

from callgate_deployments.engines.grammar_trial import load_vocabulary, try_grammar
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Generation, GrammarVerdict
from callgate_router.core.sandbox import Budget, Sandbox
from callgate_router.core.threads import TenantThreadPool

# A bare string with a `maxLength` takes about 5 s to compile, and a tool may have several.
_TRIAL_BUDGET = Budget(cpu_s=30, memory_bytes=2 * 2**30)
_VERDICTS_PER_TENANT = 4096
_KEEP_S = 3600
_ORDINARY_MASK_S = 0.001  # Plain JSON costs less. Such grammars are not counted.
_KILLED = GrammarVerdict("it takes too much time or memory, or is nested too deeply")


class GrammarTrials:
    """Tries grammars in a sandbox, one at a time for each tenant, and remembers the verdicts.

    Only the replay engine can run without xgrammar. It ignores grammars, so then all of them pass.
    """

    def __init__(self, config: ModelConfig) -> None:
        self._sandbox = Sandbox(partial(load_vocabulary, config)) if find_spec("xgrammar") else None
        self._max_mask_s = config.max_grammar_step_ms / 1000
        self._threads = TenantThreadPool(threads_per_tenant=1)
        self._verdicts: defaultdict[str, TTLCache[bytes, GrammarVerdict]] = defaultdict(
            lambda: TTLCache(_VERDICTS_PER_TENANT, _KEEP_S)
        )
        self._verdicts_lock = Lock()

    async def verdict(self, tenant: str, tag: str) -> GrammarVerdict:
        if not self._sandbox:
            return GrammarVerdict()
        key = hashlib.sha256(tag.encode()).digest()

        def known() -> GrammarVerdict | None:
            with self._verdicts_lock:
                return self._verdicts[tenant].get(key)

        def try_unless_known() -> GrammarVerdict:
            # Requests with the same new grammar often come together, and only the first tries it.
            verdict = known() or self._try(tag)
            with self._verdicts_lock:
                self._verdicts[tenant][key] = verdict
            return verdict

        return known() or await self._threads.run(tenant, try_unless_known)

    def _try(self, tag: str) -> GrammarVerdict:
        assert self._sandbox
        self._sandbox.start()  # The time that this takes is not the grammar's.
        started_at = time.monotonic()
        verdicts = self._sandbox.run([partial(try_grammar, tag, self._max_mask_s)], _TRIAL_BUDGET)
        verdict = verdicts[0] if verdicts else _KILLED
        return replace(verdict, trial_s=time.monotonic() - started_at)


_Owner = tuple[str, bool]


class MaskTime:
    """Limits the time that each tenant's running grammars together add to the engine's steps."""

    def __init__(self, config: ModelConfig) -> None:
        self._limit_s = config.max_grammar_step_ms / 1000
        self._in_use: defaultdict[_Owner, list[float]] = defaultdict(list)
        self._turns: defaultdict[_Owner, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._freed: defaultdict[_Owner, asyncio.Event] = defaultdict(asyncio.Event)

    @asynccontextmanager
    async def reserved_for(self, generation: Generation) -> AsyncIterator[None]:
        """Wait until the tenant has time left for the generation's grammar, and hold that time."""
        grammar = generation.sampling.grammar
        if not grammar or grammar.mask_s <= _ORDINARY_MASK_S:
            yield
            return
        # A batch has time of its own, or its tenant's interactive requests would wait for it.
        owner = (generation.tenant, generation.in_background)
        in_use = self._in_use[owner]
        freed = self._freed[owner]
        async with self._turns[owner]:
            while in_use and sum(in_use) + grammar.mask_s > self._limit_s:
                freed.clear()
                await freed.wait()
            in_use.append(grammar.mask_s)
        try:
            yield
        finally:
            in_use.remove(grammar.mask_s)
            freed.set()
