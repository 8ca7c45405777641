"""The prompts and the sessions that a replica has seen lately, and will probably see again."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_router.core.engine import Generation, Prefix
from callgate_router.routing.prefixes import PREFIX_LENGTHS
from callgate_router.routing.replica_view import count_held

LIVE_FOR_S = 60  # Most of an agent's pauses are shorter.
_MAX_PREFIXES = 2**15
_MAX_SESSIONS = 2**14


class LiveSessions:
    """Keeps the key of each live session in `held`, where routers find it beside the prefixes."""

    def __init__(self, held: HeldPrefixes, clock: Callable[[], float]) -> None:
        self._held = held
        self._clock = clock
        self._used_at = OrderedDict[bytes, float]()  # The latest comes last.

    def note(self, key: bytes) -> None:
        if self._used_at.pop(key, None) is None:
            self._held.add([key])
        self._used_at[key] = self._clock()

    def forget_idle(self) -> None:
        oldest_time = self._clock() - LIVE_FOR_S
        while self._used_at:
            key, time = next(iter(self._used_at.items()))
            if time > oldest_time and len(self._used_at) <= _MAX_SESSIONS:
                return
            del self._used_at[key]
            self._held.remove([key])


@dataclass(slots=True)
class _Use:
    tenant: str
    tokens: int  # Those that the prefix has beyond the one before it.
    time: float = 0
    is_reused: bool = False


class LiveTokens:
    """Counts the tokens of recent prompts, cached or not. What prompts share counts once."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.total = 0
        self.reused = 0  # Those that more than one prompt has had.
        self.by_tenant = Counter[str]()
        self.weights: dict[str, float] = {}  # Of the tenants in `by_tenant`.
        self._clock = clock
        self._uses = OrderedDict[Prefix, _Use]()  # The latest comes last.

    def count_live(self, prefixes: tuple[Prefix, ...]) -> int:
        return count_held(prefixes[::-1], self._uses)

    def weighted_tokens(self, tenant: str) -> float:
        return self.by_tenant[tenant] / self.weights.get(tenant, 1)

    def note(self, generation: Generation, reused: int) -> None:
        """The first `reused` of the generation's prefixes have been in an earlier prompt."""
        now = self._clock()
        start = 0
        for index, prefix in enumerate(generation.prefixes):
            end = PREFIX_LENGTHS[index]
            use = self._uses.pop(prefix, None) or self._new_use(generation, tokens=end - start)
            self._uses[prefix] = use
            use.time = now
            if index < reused and not use.is_reused:
                use.is_reused = True
                self.reused += use.tokens
            start = end

    def forget_idle(self) -> None:
        oldest_time = self._clock() - LIVE_FOR_S
        while self._uses:
            prefix, use = next(iter(self._uses.items()))
            if use.time > oldest_time and len(self._uses) <= _MAX_PREFIXES:
                return
            del self._uses[prefix]
            self._subtract(use)

    def _new_use(self, generation: Generation, tokens: int) -> _Use:
        self.total += tokens
        self.by_tenant[generation.tenant] += tokens
        self.weights[generation.tenant] = generation.weight
        return _Use(generation.tenant, tokens)

    def _subtract(self, use: _Use) -> None:
        self.total -= use.tokens
        if use.is_reused:
            self.reused -= use.tokens
        self.by_tenant[use.tenant] -= use.tokens
        if not self.by_tenant[use.tenant]:
            del self.by_tenant[use.tenant], self.weights[use.tenant]
