"""Holding a request's choices to a grammar that the engine has tried."""

from msgspec.structs import replace

from callgate_router.core.errors import RequestError, too_large
from callgate_router.models.constraints.demands import Relaxations
from callgate_router.models.constraints.grammar_cache import GrammarCache, WantedGrammar
from callgate_router.replies.choice import Choice
from callgate_router.tenants.tenant import Tenant

_MAX_GRAMMAR_BYTES_OF_ALL_CHOICES = 32 * 2**20  # The engine is sent a copy for each choice.


async def constrain(
    choices: list[Choice], wanted: WantedGrammar, grammars: GrammarCache, tenant: Tenant
) -> bool:
    """Hold the choices to the grammar, and return whether it enforces all that was wanted.

    If only `strict_tools` makes the grammar unusable, they get the one that the client asked for.
    """

    async def apply(wanted: WantedGrammar) -> bool:
        approved = await grammars.get(tenant.name, wanted)
        grammar = approved.grammar
        if len(grammar.tag) * len(choices) > _MAX_GRAMMAR_BYTES_OF_ALL_CHOICES:
            message = f"The grammar times `n` is over {_MAX_GRAMMAR_BYTES_OF_ALL_CHOICES} bytes."
            raise too_large(message, "n")
        if tenant.is_only_tenant:
            grammar = replace(grammar, mask_s=0)  # The engine need not shield anyone from it.
        demands = replace(wanted.demands, relaxations=approved.relaxations)
        for choice in choices:
            choice.constrain(grammar, demands)
        return approved.relaxations == Relaxations()

    try:
        return await apply(wanted)
    except RequestError as error:
        if error.status != 400 or not wanted.demands.imposed_tools:
            raise
    if wanted.fallback:
        await apply(wanted.fallback)
    return False
