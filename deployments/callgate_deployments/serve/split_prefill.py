"""Having a long prompt read by a replica that does nothing else."""

from http import HTTPStatus

from msgspec.structs import replace

from callgate_deployments.channel.router_end import EngineLink
from callgate_deployments.serve.replica_pool import ReplicaPool
from callgate_router.core.engine import Emit, Generation, Prefilled, Started, Update
from callgate_router.core.errors import RequestError
from callgate_router.routing.prefixes import tokens_in


async def with_prompt_read(
    generation: Generation, prefillers: ReplicaPool, decoders: ReplicaPool, emit: Emit
) -> Generation:
    """The generation with a `transfer` if a prefiller has read its prompt, and otherwise as it is.

    A decoder can always read a prompt itself, so the loss of a prefiller fails nothing.
    """
    prefill = decoders.config.prefill
    # Both replicas would have to process the images. And a batch's generation may wait for longer
    # than a prefiller keeps the blocks.
    if not prefill or generation.images or generation.in_background:
        return generation
    if generation.sampling.prompt_logprobs is not None:
        return generation  # Only a replica that reads the prompt has them.
    decoder = await decoders.link_for(generation)
    lacking = _fewest_lacking(generation, decoder)
    if lacking < prefill.min_tokens or decoder.load_in_slots >= decoder.info.slots:
        return generation
    if not prefillers.links.open:
        prefillers.links.ask_for_replica()
        return generation
    prefiller = await prefillers.link_for(generation)
    is_swamped = prefiller.view.load.queued > 2 * prefill.replicas.target_queued_tokens
    # A prefiller needs the whole prompt, of which the decoder may have most.
    if is_swamped or _fewest_lacking(generation, prefiller) > 2 * lacking:
        return generation
    return replace(generation, transfer=await _prefill(generation, prefillers, emit))


async def _prefill(generation: Generation, prefillers: ReplicaPool, emit: Emit) -> bytes:
    transfer = b""

    def receive(update: Update) -> None:
        nonlocal transfer
        if isinstance(update, Prefilled):
            transfer = update.transfer
        elif isinstance(update, Started):  # Only the decoder can admit it, and it repeats the hit.
            emit(update)

    try:
        await prefillers.generate(generation, receive)
    except RequestError as error:
        if error.status != HTTPStatus.SERVICE_UNAVAILABLE:
            raise
    return transfer


def _fewest_lacking(generation: Generation, link: EngineLink) -> int:
    """A replica that has a prefix may also have nearly all tokens up to the next one."""
    known = link.view.count_known(generation.prefixes[::-1])
    return max(0, len(generation.prompt) - (tokens_in(known + 1) if known else 0))
