"""The grammars that each tenant has used lately, and those that it was refused."""

from collections import defaultdict
from copy import copy

from cachetools import TTLCache
from msgspec import Struct

from callgate_router.core.engine import Engine
from callgate_router.core.errors import RequestError
from callgate_router.models.constraints.approval import Approved, GrammarApproval
from callgate_router.models.constraints.demands import Demands
from callgate_router.models.constraints.grammars import ReplyShape

_BYTES_PER_TENANT = 16 * 2**20
_ENTRY_OVERHEAD_BYTES = 2000
_KEEP_S = 3600

_Verdict = Approved | RequestError


class WantedGrammar(Struct, frozen=True):
    """The grammar that a request needs, before it is built."""

    demands: Demands
    shape: ReplyShape | None
    fingerprint: bytes
    # For a grammar with imposed schemas: that of only what the client asked for, if anything.
    fallback: "WantedGrammar | None" = None


class GrammarCache:
    """One model's approved grammars. An agent's later turns find theirs here.

    Tenants share no entries. If they did, one could tell by timing which schemas another uses.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._verdicts: defaultdict[str, TTLCache[bytes, _Verdict]] = defaultdict(
            lambda: TTLCache(_BYTES_PER_TENANT, _KEEP_S, getsizeof=_size)
        )

    async def get(self, tenant: str, wanted: WantedGrammar) -> Approved:
        """Return the grammar, or raise a 400 that names what cannot be enforced."""
        verdicts = self._verdicts[tenant]
        verdict = verdicts.get(wanted.fingerprint)
        if verdict is None:
            verdict = await self._approve(tenant, wanted)
            if _size(verdict) <= _BYTES_PER_TENANT:
                verdicts[wanted.fingerprint] = verdict
        if isinstance(verdict, RequestError):
            raise copy(verdict)  # The one in the cache must not get a traceback.
        return verdict

    async def _approve(self, tenant: str, wanted: WantedGrammar) -> _Verdict:
        try:
            return await GrammarApproval(wanted.demands, wanted.shape, tenant, self._engine).run()
        except RequestError as error:
            if error.status != 400:
                raise  # It says nothing about the grammar.
            return RequestError(error.message, error.param, code=error.code)


def _size(verdict: _Verdict) -> int:
    if isinstance(verdict, RequestError):
        return _ENTRY_OVERHEAD_BYTES
    relaxed = verdict.relaxations.in_part.values()
    patterns = sum(len(pattern) for relaxation in relaxed for pattern in relaxation.patterns)
    return _ENTRY_OVERHEAD_BYTES + len(verdict.grammar.tag) + patterns
