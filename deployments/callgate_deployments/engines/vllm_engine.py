"""The engine that runs vLLM's `AsyncLLM`, with token ids in and out."""

import time
from contextlib import aclosing
from typing import Any

from msgspec import msgpack
from PIL.Image import Image as Picture
from prometheus_client import Metric
from vllm import envs

from callgate_deployments.engines import vllm_internals
from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.interface import EmitOutput, EngineInfo
from callgate_deployments.engines.vllm_adapters import VllmAdapters
from callgate_deployments.engines.vllm_arguments import vllm_arguments, vllm_config
from callgate_deployments.engines.vllm_connectors import check_connectors
from callgate_deployments.engines.vllm_events import VllmEvents
from callgate_deployments.engines.vllm_images import VllmImages
from callgate_deployments.engines.vllm_internals import (
    AsyncLLM,
    EngineDeadError,
    GracefulHTTPError,
    VLLMClientError,
)
from callgate_deployments.engines.vllm_sampling import (
    generated_tokens,
    prompt_scores,
    sampling_params,
)
from callgate_deployments.engines.vllm_stats import CacheUsage, vllm_metrics
from callgate_router.config.schema import ModelConfig
from callgate_router.core.context import check_context
from callgate_router.core.engine import (
    Adapter,
    CacheHit,
    Generation,
    Pooled,
    Pooling,
    Prefilled,
    Sampling,
)
from callgate_router.core.errors import (
    ConfigError,
    EngineDown,
    EngineLost,
    RequestError,
    unavailable,
)
from callgate_router.core.images import ImageQuery
from callgate_router.models.checkpoint import Checkpoint

# vLLM fails a request at once if its engine lacks an image that its front end took to be there. The
# front end then forgets that image, so the next try sends it.
_TRIES_WITH_IMAGES = 3


class VllmEngine:
    """The `LocalEngine` for GPUs. vLLM neither tokenizes nor detokenizes: the router does both."""

    def __init__(self, checkpoint: Checkpoint, is_prefiller: bool = False) -> None:
        ranks = checkpoint.config.data_parallel_size
        self.held = HeldPrefixes()
        self._events = VllmEvents(self.held, ranks)
        self._is_prefiller = is_prefiller
        self._has_host_tier = bool(checkpoint.config.host_cache_gb)
        arguments, config = vllm_config(checkpoint, is_prefiller, self._events.config)
        vllm_internals.let_grammars_resume(config)
        self._cache_usage = CacheUsage()
        self._stats_logged_at = time.monotonic()
        self._llm = AsyncLLM.from_vllm_config(
            config,
            usage_context=vllm_internals.AS_VLLM_SERVE,
            stat_loggers=[self._cache_usage.new_stat_logger],
            enable_log_requests=arguments.enable_log_requests,
            aggregate_engine_logging=arguments.aggregate_engine_logging,
            disable_log_stats=arguments.disable_log_stats,
        )
        self._images = VllmImages(self._llm)
        self._adapters = VllmAdapters(self._llm, checkpoint)
        self._pooling_task = "classify" if checkpoint.task == "score" else "embed"
        self.info = EngineInfo(
            revision=checkpoint.commit,
            context_length=self._llm.model_config.max_model_len,  # It may be fitted to memory.
            slots=config.scheduler_config.max_num_seqs * ranks,
            cache_tokens=vllm_internals.kv_cache_tokens(self._llm) * ranks,
            block_tokens=self._llm.vllm_config.cache_config.block_size,
        )

    @property
    def cache_capacity(self) -> float:
        return max(self.info.cache_tokens, self._events.host_capacity if self._has_host_tier else 0)

    @property
    def kv_cache_usage(self) -> float:
        return self._cache_usage.mean

    @property
    def loaded_adapters(self) -> frozenset[Adapter]:
        return self._adapters.loaded

    @staticmethod
    def check_config(config: ModelConfig) -> None:
        if not vllm_internals.has_device():
            raise ConfigError(
                "vLLM finds no device. Use the transformers engine, "
                "or a CPU build of vLLM with VLLM_TARGET_DEVICE=cpu"
            )
        check_connectors(config)
        vllm_arguments(config)

    async def check(self, generation: Generation) -> None:
        if self._llm.errored:
            raise unavailable("The engine has died and is being replaced.", EngineDown)
        if generation.adapter:
            async with self._adapters.using(generation.adapter):
                pass  # It is loaded before it takes a slot, and a failure gets its own status.
        if generation.pooling:
            return
        # A router learns this engine's context only when it connects, which may be after it has
        # built the prompt.
        check_context(
            prompt_tokens=len(generation.prompt),
            max_tokens=generation.sampling.max_tokens,
            context_length=self.info.context_length,
            param="prompt",
        )
        try:
            vllm_internals.verify_sampling_params(self._llm, sampling_params(generation.sampling))
        except (VLLMClientError, ValueError) as error:
            raise _refusal(error) from None

    async def generate(self, generation: Generation, emit: EmitOutput) -> None:
        try:
            async with self._adapters.using(generation.adapter) as lora:
                if generation.pooling:
                    emit(await self._pool(generation, generation.pooling, lora))
                else:
                    await self._generate(generation, lora, emit)
        except VLLMClientError as error:
            raise _refusal(error) from None
        except EngineDeadError:
            raise unavailable("The engine died while it was generating.", EngineLost) from None
        except GracefulHTTPError as error:
            raise unavailable(str(error)) from None
        finally:
            self._events.note_end(generation)

    async def expand_image(self, query: ImageQuery, picture: Picture) -> list[int]:
        return await self._images.expand(query, picture)

    async def check_health(self) -> None:
        await self._llm.check_health()
        # vLLM piles up some statistics until they are logged, which `vllm serve` also does.
        if time.monotonic() - self._stats_logged_at >= envs.VLLM_LOG_STATS_INTERVAL:
            self._stats_logged_at = time.monotonic()
            await self._llm.do_log_stats()

    def metrics(self, waiting: int) -> list[Metric]:
        return vllm_metrics(waiting)

    def close(self) -> None:
        self._llm.shutdown()
        self._adapters.close()
        self._events.close()

    async def _generate(self, generation: Generation, lora: Any, emit: EmitOutput) -> None:
        sampling = generation.sampling
        if self._is_prefiller:
            sampling = Sampling(max_tokens=1, temperature=0)  # The token is thrown away.
        extra_args = self._extra_args(generation)
        for tries_left in reversed(range(_TRIES_WITH_IMAGES if generation.images else 1)):
            prompt = await self._prompt(generation)
            params = sampling_params(sampling, extra_args)
            is_first = True
            results = self._llm.generate(
                prompt,
                params,
                generation.id,
                lora_request=lora,
                session_id=generation.id,  # Its KV events will have this.
            )
            async with aclosing(results):
                async for result in results:
                    if is_first and tries_left and result.outputs[0].finish_reason == "error":
                        break
                    if is_first and result.num_cached_tokens:
                        emit(CacheHit(result.num_cached_tokens))
                    if is_first and sampling.prompt_logprobs is not None:
                        emit(prompt_scores(result, sampling.prompt_logprobs))
                    is_first = False
                    output = generated_tokens(result, sampling)
                    emit(_prefilled(result) if self._is_prefiller else output)
                else:
                    return

    def _extra_args(self, generation: Generation) -> dict[str, Any]:
        """A decoder trusts any blocks that it is pointed to, so nothing here is from a client."""
        arguments: dict[str, Any] = {}
        if self._events.expect(generation):
            arguments["kv_cache_report_mode"] = "full"
        if generation.resumed:
            arguments[vllm_internals.RESUMED_TOKENS] = generation.resumed
        if self._is_prefiller:
            arguments["kv_transfer_params"] = {"do_remote_decode": True}
        elif generation.transfer:
            arguments["kv_transfer_params"] = msgpack.decode(generation.transfer)
        return arguments

    async def _pool(self, generation: Generation, pooling: Pooling, lora: Any) -> Pooled:
        start = pooling.document_start
        params = vllm_internals.pooling_params(
            task=self._pooling_task,
            type_1_range=None if start is None else (start, len(generation.prompt)),
            dimensions=pooling.dimensions,
            use_activation=None if pooling.use_activation else False,  # None: as the model says.
        )
        prompt = await self._prompt(generation)
        results = self._llm.encode(prompt, params, generation.id, lora_request=lora)
        *_, last = [result async for result in results]
        return Pooled(last.outputs.data.float().numpy().tobytes())

    async def _prompt(self, generation: Generation) -> Any:
        if generation.images:
            return await self._images.prompt(generation)
        return vllm_internals.token_prompt(generation.prompt.tolist(), generation.cache_salt)


def _refusal(error: Exception) -> RequestError:
    return RequestError(str(error), getattr(error, "parameter", None))


def _prefilled(result: Any) -> Prefilled:
    where = result.kv_transfer_params
    return Prefilled(transfer=msgpack.encode(where) if where else b"")
