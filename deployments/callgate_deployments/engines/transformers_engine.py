"""The engine that runs a real model on the CPU, with `transformers`."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import torch
from PIL.Image import Image as Picture
from prometheus_client import Metric

from callgate_deployments.engines.arguments import check_names
from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.image_decoding import decode_image
from callgate_deployments.engines.interface import EmitOutput, info_from_checkpoint
from callgate_deployments.engines.torch_grammar import GrammarCompiler, GrammarMatcher
from callgate_deployments.engines.torch_images import TorchImages
from callgate_deployments.engines.torch_pooler import TorchPooler
from callgate_deployments.engines.torch_sampler import PromptScorer, Sampler
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Adapter, Finished, Generation, Output, Tokens
from callgate_router.core.errors import ConfigError, unsupported
from callgate_router.core.images import ImageQuery
from callgate_router.models.checkpoint import Checkpoint

T = TypeVar("T")
# A long prompt is read in parts, so that others get their turn and an abort takes effect.
_PREFILL_TOKENS = 256
_DTYPES = {
    "auto": torch.float32,  # Most CPUs only emulate the shorter types.
    "float": torch.float32,
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "half": torch.float16,
    "float16": torch.float16,
}


class TransformersEngine:
    """A `LocalEngine` with no batching: generations take turns, a forward pass each."""

    loaded_adapters: frozenset[Adapter] = frozenset()

    def __init__(self, checkpoint: Checkpoint, is_prefiller: bool = False) -> None:
        config = checkpoint.config
        self.info = info_from_checkpoint(checkpoint)
        self.held = HeldPrefixes()
        self.cache_capacity = 0
        self.kv_cache_usage = 0.0
        self._images = TorchImages(checkpoint)
        self._image_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._network: Any = _network_class(checkpoint).from_pretrained(
            config.model,
            revision=config.revision,
            token=config.hub_token,
            trust_remote_code=config.trust_remote_code,
            dtype=_DTYPES[config.engine_args.get("dtype", "auto")],
        )
        self._pooler = None
        if checkpoint.task == "generate":
            self._grammars = GrammarCompiler(checkpoint)
        else:
            self._pooler = TorchPooler(checkpoint, self._network)
        self._thread = ThreadPoolExecutor(1, "transformers")

    @staticmethod
    def check_config(config: ModelConfig) -> None:
        if config.adapters:
            raise ConfigError("the transformers engine runs no adapters: use the vllm engine")
        if config.prefill or config.host_cache_gb:
            key = "prefill" if config.prefill else "host_cache_gb"
            raise ConfigError(
                f"the transformers engine keeps no prompts: {key} needs the vllm engine"
            )
        check_names(config, ["dtype", "mm_processor_kwargs"])
        dtype = config.engine_args.get("dtype", "auto")
        if str(dtype) not in _DTYPES:
            raise ConfigError(f"dtype is {dtype!r}, not one of {', '.join(_DTYPES)}")
        if config.workers > 1 or config.gpus_per_worker:
            raise ConfigError(
                "the transformers engine runs in one process on the CPU: use the vllm engine"
            )

    async def check(self, generation: Generation) -> None:
        if generation.images and generation.sampling.prompt_logprobs is not None:
            raise unsupported("prompt_logprobs", "the transformers engine, with images")
        if grammar := generation.sampling.grammar:
            await asyncio.to_thread(self._grammars.compile, grammar)  # The result is cached.

    async def generate(self, generation: Generation, emit: EmitOutput) -> None:
        if self._pooler:
            emit(await self._in_thread(partial(self._pooler.pool, generation)))
            return
        sequence = _Sequence(self._network)
        if generation.images:
            await self._read_images(generation, sequence)
        steps = self._steps(generation, sequence)
        while True:
            output = await self._in_thread(partial(next, steps))
            if output:
                emit(output)
                if isinstance(output, Finished):
                    return

    async def expand_image(self, query: ImageQuery, picture: Picture) -> list[int]:
        return await self._in_thread(partial(self._images.expand, query.placeholder, picture))

    async def check_health(self) -> None:
        """There is nothing that could die apart from this process."""

    def metrics(self, waiting: int) -> list[Metric]:
        return []

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    async def _read_images(self, generation: Generation, sequence: "_Sequence") -> None:
        """Read the prompt up to the end of its last image, since positions may depend on them all.

        A tenant's generations take turns at this, as their pixels can take a gigabyte each.
        """
        tenant = generation.tenant
        ids = generation.prompt[: generation.images[-1].end].tolist()
        async with self._image_turns[tenant]:
            pictures = [await decode_image(each.image, tenant) for each in generation.images]
            await self._in_thread(
                lambda: sequence.read(ids, self._images.inputs(generation, pictures))
            )

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    @torch.inference_mode()
    def _steps(self, generation: Generation, sequence: "_Sequence") -> Iterator[Output | None]:
        """Run one forward pass for each item. It is None while the prompt is being read."""
        sampling = generation.sampling
        sampler = Sampler(generation)
        limit = sampling.max_tokens or self.info.context_length - len(generation.prompt)
        matcher = None
        if sampling.grammar:
            compiled = self._grammars.compile(sampling.grammar)
            matcher = GrammarMatcher(compiled, sampling.stop_token_ids)
            for token in generation.resumed_tokens:
                matcher.accept(token)
        yield from _read_prompt(generation, sequence)
        while True:
            logits = sequence.logits
            token = sampler.choose(matcher.restrict(logits) if matcher else logits)
            if matcher:
                matcher.accept(token)
            logprobs = sampler.score(logits, token)
            if token in sampling.stop_token_ids:
                yield Finished("stop", [token], logprobs)
            elif len(sampler.output) == limit:
                yield Finished("length", [token], logprobs)
            else:
                yield Tokens([token], logprobs)
            sequence.read([token])


def _read_prompt(generation: Generation, sequence: "_Sequence") -> Iterator[Output | None]:
    unread = generation.prompt[sequence.length :].tolist()
    alternatives = generation.sampling.prompt_logprobs
    scorer = None if alternatives is None else PromptScorer(unread, alternatives)
    for start in range(0, len(unread), _PREFILL_TOKENS):
        if start:
            yield None
        logits = sequence.read(unread[start : start + _PREFILL_TOKENS], all_logits=bool(scorer))
        if scorer:
            scorer.add(logits)
    if scorer:
        yield scorer.scores


class _Sequence:
    """What the network keeps of one generation between two passes."""

    def __init__(self, network: Any) -> None:
        self.length = 0
        self.logits = torch.empty(0)  # Of the token that comes next.
        self._network = network
        self._cache = None
        # Qwen's vision models keep this shift of positions on the network, which generations share.
        self._rope_deltas = None

    @torch.inference_mode()
    def read(
        self, ids: list[int], image_inputs: dict[str, Any] | None = None, all_logits: bool = False
    ) -> torch.Tensor:
        """Return a row of logits for the last of the ids, or with `all_logits` for each."""
        base = self._network.base_model
        if hasattr(base, "rope_deltas"):
            base.rope_deltas = self._rope_deltas
        result = self._network(
            torch.tensor([ids]),
            past_key_values=self._cache,
            use_cache=True,
            logits_to_keep=len(ids) if all_logits else 1,
            **(image_inputs or {}),
        )
        self._cache = result.past_key_values
        self._rope_deltas = getattr(base, "rope_deltas", None)
        self.length += len(ids)
        rows: torch.Tensor = result.logits[0]
        self.logits = rows[-1].float()
        return rows


def _network_class(checkpoint: Checkpoint) -> Any:
    import transformers

    if checkpoint.task == "embed":
        return transformers.AutoModel
    if checkpoint.task == "score":
        return transformers.AutoModelForSequenceClassification
    # Some models that see, such as those with code of their own, are known only as causal ones.
    with_images = transformers.models.auto.modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    if checkpoint.has_vision and checkpoint.model_type in with_images:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM
