"""Sending only the new end of a prompt, if the replica has had the conversation's turn before.

Both ends keep recent long prompts. The router compares the ids itself, and trusts no hash.
If the replica has dropped its copy, it says so, and the router sends the prompt whole.
"""

import sys
from typing import NamedTuple

from msgspec.structs import replace

from callgate_deployments.channel.protocol import Beginning, Generate, PromptForgotten
from callgate_parsers.core.comparison import common_prefix_length
from callgate_router.core.engine import Generation
from callgate_router.core.ids import Ids
from callgate_router.core.sized_cache import BYTES_PER_MB, SizedCache

_MIN_TOKENS = 4096
_KEPT_BYTES = 64 * BYTES_PER_MB  # At each end, for all links together: 16 million tokens.


class _Sent(NamedTuple):
    order_id: str
    prompt: Ids


class SentPrompts:
    """The router's side: the last prompt of each conversation on each link."""

    def __init__(self) -> None:
        self._sent = SizedCache[_Sent](_KEPT_BYTES)

    def order_for(self, link: bytes, generation: Generation, may_shorten: bool) -> Generate:
        prompt = generation.prompt
        if not _is_kept(generation):
            return Generate(generation.id, generation)
        key = (link, generation.affinity)
        earlier = self._sent.get(key) if may_shorten else None
        self._sent.put(key, _Sent(generation.id, prompt), sys.getsizeof(prompt))
        shared = common_prefix_length(earlier.prompt, prompt) if earlier else 0
        if not (earlier and shared):
            return Generate(generation.id, generation)
        shortened = replace(generation, prompt=prompt[shared:])
        return Generate(generation.id, shortened, Beginning(earlier.order_id, shared))


class ReceivedPrompts:
    """The replica's side: prompts by the id of their order, each until a later one has used it."""

    def __init__(self) -> None:
        self._received = SizedCache[Ids](_KEPT_BYTES)

    def completed(self, order: Generate) -> Generate:
        """Return the order with its whole prompt, or raise `PromptForgotten`."""
        generation = order.generation
        if beginning := order.beginning:
            earlier = self._received.get(beginning.order_id)
            if earlier is None:
                raise PromptForgotten("The replica no longer has the prompt's beginning.")
            self._received.discard(beginning.order_id)
            generation = replace(generation, prompt=earlier[: beginning.tokens] + generation.prompt)
        if _is_kept(generation):
            self._received.put(order.id, generation.prompt, sys.getsizeof(generation.prompt))
        return Generate(order.id, generation)


def _is_kept(generation: Generation) -> bool:
    return bool(generation.affinity) and len(generation.prompt) >= _MIN_TOKENS
