"""Having a long prompt read by a replica that does nothing else."""

from contextlib import suppress

from msgspec.structs import replace

from callgate_deployments.serve.replica_pool import ReplicaPool
from callgate_router.core.engine import Admitted, Emit, Generation, Prefilled, Started, Update
from callgate_router.core.errors import EngineDown, EngineLost, QueueFull


async def with_prompt_read(
    generation: Generation, prefillers: ReplicaPool, decoders: ReplicaPool, emit: Emit
) -> Generation:
    """The generation with a `transfer` if a prefiller has read its prompt, and otherwise as it is.

    A decoder can always read a prompt itself, so the loss of a prefiller fails nothing.
    """
    if not _is_worth_splitting(generation, decoders):
        return generation
    if not prefillers.links.open:
        prefillers.links.ask_for_replica()
        return generation
    transfer = b""

    def receive(update: Update) -> None:
        nonlocal transfer
        if isinstance(update, Prefilled):
            transfer = update.transfer
        elif isinstance(update, Admitted | Started):  # The decoder repeats the `CacheHit`.
            emit(update)

    with suppress(EngineDown, EngineLost, QueueFull):
        await prefillers.generate(generation, receive)
    return replace(generation, transfer=transfer)


def _is_worth_splitting(generation: Generation, decoders: ReplicaPool) -> bool:
    # Both replicas would have to process the images. And a batch's generation may wait for longer
    # than a prefiller keeps the blocks.
    if generation.images or generation.in_background or not decoders.config.prefill:
        return False
    saved = decoders.link_for(generation).view.tokens_saved(generation.prefixes[::-1])
    return len(generation.prompt) - saved >= decoders.config.prefill.min_tokens
