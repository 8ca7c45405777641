"""The prompts that a replica has seen lately, and will probably see again."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_router.core.engine import Generation, Prefix
from callgate_router.routing.prefixes import PREFIX_LENGTHS
from callgate_router.routing.replica_view import count_held

LIVE_FOR_S = 60  # Most of an agent's pauses are shorter.
_MAX_LIVE = 2**15  # Prefixes and sessions.


@dataclass(slots=True)
class _Use:
    tenant: str
    tokens: int  # Those that a prefix has beyond the one before it. A session has none.
    time: float = 0
    is_reused: bool = False


class LiveTokens:
    """Counts the tokens of recent prompts, whether or not they are still cached.

    It goes by prefixes, so what prompts share counts once. It also adds the key of each live
    session to `held`.
    """

    def __init__(self, held: HeldPrefixes, clock: Callable[[], float]) -> None:
        self.total = 0
        self.reused = 0  # Those that more than one prompt has had.
        self.by_tenant = Counter[str]()
        self.weights: dict[str, float] = {}  # Of the tenants in `by_tenant`.
        self._held = held
        self._clock = clock
        self._uses = OrderedDict[bytes, _Use]()  # The latest comes last.

    def count_live(self, prefixes: tuple[Prefix, ...]) -> int:
        return count_held(prefixes[::-1], self._uses)

    def weighted_tokens(self, tenant: str) -> float:
        return self.by_tenant[tenant] / self.weights.get(tenant, 1)

    def note_session(self, key: bytes) -> None:
        if key not in self._uses:
            self._held.add([key])
        self._touch(key, tenant="", tokens=0, time=self._clock())

    def note_use(self, generation: Generation, reused: int) -> None:
        """The first `reused` of the generation's prefixes have been in an earlier prompt."""
        if not generation.prefixes:
            return
        if generation.affinity:
            self.note_session(generation.affinity)
        self.weights[generation.tenant] = generation.weight
        now = self._clock()
        start = 0
        for index, prefix in enumerate(generation.prefixes):
            end = PREFIX_LENGTHS[index]
            use = self._touch(prefix, generation.tenant, tokens=end - start, time=now)
            if index < reused and not use.is_reused:
                use.is_reused = True
                self.reused += use.tokens
            start = end
        self.forget_idle()

    def forget_idle(self) -> None:
        oldest_time = self._clock() - LIVE_FOR_S
        while self._uses:
            key, use = next(iter(self._uses.items()))
            if use.time > oldest_time and len(self._uses) <= _MAX_LIVE:
                return
            del self._uses[key]
            if use.tokens:
                self._subtract(use)
            else:
                self._held.remove([key])

    def _touch(self, key: bytes, tenant: str, tokens: int, time: float) -> _Use:
        use = self._uses.get(key)
        if use:
            self._uses.move_to_end(key)
        else:
            use = self._uses[key] = _Use(tenant, tokens)
            if tokens:
                self.total += tokens
                self.by_tenant[tenant] += tokens
        use.time = time
        return use

    def _subtract(self, use: _Use) -> None:
        self.total -= use.tokens
        if use.is_reused:
            self.reused -= use.tokens
        self.by_tenant[use.tenant] -= use.tokens
        if not self.by_tenant[use.tenant]:
            del self.by_tenant[use.tenant], self.weights[use.tenant]
