"""Every name of vLLM that the engine needs and that is not part of vLLM's stable API.

Any release may move these. `test_vllm_internals.py` then fails, and only this file has to change.
"""

import argparse
from functools import partial
from typing import Any

from msgspec import Struct, msgpack
from vllm import PoolingParams, SamplingParams
from vllm.config import KVEventsConfig
from vllm.exceptions import GracefulHTTPError, VLLMClientError
from vllm.lora.request import LoRARequest
from vllm.multimodal.cache.base import MultiModalCache
from vllm.platforms import current_platform
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.metrics.loggers import StatLoggerBase

__all__ = [
    "AsyncLLM",
    "EngineDeadError",
    "FlexibleArgumentParser",
    "GracefulHTTPError",
    "LoRARequest",
    "StatLoggerBase",
    "VLLMClientError",
]

# vLLM chooses its default batch limits by who uses it. This gives those of `vllm serve`.
AS_VLLM_SERVE = UsageContext.OPENAI_API_SERVER
_SMALLEST_TAG = '{"type": "structural_tag", "format": {"type": "const_string", "value": "a"}}'


class ParamsWithTriedGrammar(SamplingParams):  # type: ignore[misc]
    """`SamplingParams` whose grammar is known to compile.

    vLLM would parse the grammar again for every sequence, on the event loop that all tokens pass.
    """

    def _validate_structured_outputs(self, *arguments: Any) -> None:
        if not self.structured_outputs:
            return
        tag = self.structured_outputs.structural_tag
        self.structured_outputs.structural_tag = _SMALLEST_TAG  # The other checks still apply.
        super()._validate_structured_outputs(*arguments)
        self.structured_outputs.structural_tag = tag


RESUMED_TOKENS = "callgate_resumed_tokens"
"""A key of `extra_args`: how many of the prompt's last tokens the grammar has to begin with."""


def let_grammars_resume(config: Any) -> None:
    """Have the engine follow `RESUMED_TOKENS`. By itself, it starts each grammar from the top.

    Grammars live in the engine's own process, where only the scheduler can be replaced. It stays
    the one that vLLM has chosen.
    """
    schedulers = config.scheduler_config
    schedulers.scheduler_cls = partial(_new_scheduler, schedulers.get_scheduler_cls())


def _new_scheduler(scheduler_class: Any, **arguments: Any) -> Any:
    grammars = arguments["structured_output_manager"]
    grammars._create_grammar = partial(_resumed_grammar, grammars._create_grammar)
    return scheduler_class(**arguments)


def _resumed_grammar(create_grammar: Any, request: Any, backend: Any) -> Any:
    grammar = create_grammar(request, backend)
    count = (request.sampling_params.extra_args or {}).get(RESUMED_TOKENS)
    if count and not grammar.accept_tokens(request.request_id, request.prompt_token_ids[-count:]):
        raise ValueError("The tokens so far do not fit the grammar.")  # It fails that request.
    return grammar


def set_bad_words(params: Any, token_ids: list[list[int]]) -> None:
    """The public field takes only text, which vLLM would tokenize on the event loop."""
    params._bad_words_token_ids = token_ids


def prompt_logprob_rows(result: Any) -> Any:
    """The ids, logprobs and ranks of all tokens but the first, as arrays. See `PromptScores`."""
    return result.prompt_logprobs[1:].rows()


def has_device() -> bool:
    return bool(current_platform.device_type)


def parser_actions(parser: Any) -> list[argparse.Action]:
    return list(parser._actions)


def default_batched_tokens(arguments: Any) -> int:
    """The `max_num_batched_tokens` that `vllm serve` would choose on this device."""
    world_size = arguments.tensor_parallel_size * arguments.pipeline_parallel_size
    tokens_by_usage, _ = arguments.get_batch_defaults(world_size)
    return int(tokens_by_usage[AS_VLLM_SERVE])


def attention_heads(model_config: Any) -> int:
    return int(model_config.model_arch_config.total_num_attention_heads)


def kv_cache_tokens(llm: Any) -> int:
    """The size of the prefix cache of one data-parallel rank, once the engine has started."""
    cache = llm.vllm_config.cache_config
    return int(cache.kv_cache_size_tokens or 0) if cache.enable_prefix_caching else 0


def verify_sampling_params(llm: Any, params: Any) -> None:
    """Run the checks that vLLM would run only when it starts the request."""
    inputs = llm.input_processor
    params.verify(
        model_config=inputs.model_config,
        speculative_config=inputs.speculative_config,
        structured_outputs_config=inputs.structured_outputs_config,
        tokenizer=inputs.tokenizer,
    )


def token_prompt(ids: list[int], cache_salt: str | None) -> dict[str, Any]:
    """A prompt in the form that vLLM's renderer gives, so that vLLM does no more work on it.

    This form cannot have images. vLLM would drop them without an error.
    """
    prompt: dict[str, Any] = {"type": "token", "prompt_token_ids": ids}
    if cache_salt:
        prompt["cache_salt"] = cache_salt
    return prompt


async def render(llm: Any, source: dict[str, Any]) -> Any:
    """Have vLLM process a prompt's images, and expand their placeholders."""
    [prompt] = await llm.renderer.render_cmpl_async([source])
    return prompt


def image_features(prompt: Any) -> list[Any]:
    """A rendered prompt's own list. It has None for an image that vLLM has processed before."""
    [features] = prompt["mm_kwargs"].values()
    return features  # type: ignore[no-any-return]


def image_hashes(prompt: Any) -> list[str]:
    [hashes] = prompt["mm_hashes"].values()
    return list(hashes)


def feature_bytes(features: Any) -> int:
    return int(MultiModalCache.get_item_size(features))


def has_processed_image(llm: Any, hash: str) -> bool:
    cache = llm.renderer.mm_processor_cache
    return cache is not None and bool(cache.is_cached_item(hash))


def pooling_params(task: str, type_1_range: tuple[int, int] | None, **fields: Any) -> Any:
    """Without the range of the second text, a pair's score is wrong, and there is no error."""
    extra = {"compressed_token_type_ids": type_1_range} if type_1_range else None
    return PoolingParams(task=task, extra_kwargs=extra, **fields)


def adapters_in_memory(llm: Any) -> int:
    """How many adapters vLLM keeps. It reads any other from its folder again."""
    lora_config = llm.vllm_config.lora_config
    return int(lora_config.max_cpu_loras) if lora_config else 0


ON_DEVICE = "GPU"  # Even on a CPU.
IN_HOST = "CPU"


class BlockStored(Struct, tag=True):
    """vLLM's event, less its tokens and salts, which are skipped in decoding."""

    block_hashes: list[Any]
    parent_block_hash: Any
    block_size: int
    medium: str | None
    group_idx: int | None = None
    kv_cache_spec_kind: str | None = None
    session_id: str | None = None

    @property
    def has_every_token(self) -> bool:
        kinds = ("full_attention", "mla_attention", "sink_full_attention")
        return self.medium == ON_DEVICE and self.kv_cache_spec_kind in kinds


class BlockRemoved(Struct, tag=True):
    block_hashes: list[Any]
    medium: str | None
    group_idx: int | None = None


class AllBlocksCleared(Struct, tag=True):
    pass


KvEvent = BlockStored | BlockRemoved | AllBlocksCleared


class KvEventBatch(Struct, array_like=True):
    time: float
    events: list[KvEvent]
    rank: int | None = None


decode_events = msgpack.Decoder(KvEventBatch).decode


def event_endpoints(folder: str, ranks: int) -> list[str]:
    """The socket of each rank. vLLM gives a file to each only if the first has "inproc" in it."""
    first = f"ipc://{folder}/inproc"
    return [first, *(f"{first}_dp{rank}" for rank in range(1, ranks))]


def events_config(endpoint: str) -> Any:
    # The buffer is for replays, which nobody asks for.
    return KVEventsConfig(enable_kv_cache_events=True, endpoint=endpoint, buffer_steps=1)
