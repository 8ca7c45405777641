"""vLLM's `AsyncLLM`, with token ids in and out."""

import asyncio
from contextlib import aclosing
from typing import Any

from vllm import SamplingParams
from vllm.exceptions import GracefulHTTPError, VLLMClientError
from vllm.platforms import current_platform
from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.metrics.loggers import StatLoggerBase

from callgate_deployments.engines.vllm_arguments import vllm_arguments
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Emit, Generation, Logprob, Output, check_context
from callgate_router.errors import ConfigError, EngineGone, EngineLost, RequestError, unavailable

_SAME_NAME = (
    "max_tokens", "min_tokens", "temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty",
    "repetition_penalty", "seed", "logit_bias", "logprobs", "ignore_eos",
)  # fmt: skip


class VllmEngine:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.kv_cache_usage = 0.0
        # Grammars need the router's vocabulary.
        mode = {"tokenizer_mode": "mistral"} if checkpoint.mistral_file else {}
        arguments = vllm_arguments(checkpoint.config.model_copy(update=mode))
        self._llm = AsyncLLM.from_engine_args(arguments, stat_loggers=[lambda *_, **__: _CacheWatch(self)])

    @staticmethod
    def check_config(config: ModelConfig) -> None:
        if not current_platform.device_type:
            raise ConfigError(
                "vLLM finds no device. Use the transformers engine, or a CPU build of vLLM with VLLM_TARGET_DEVICE=cpu"
            )
        vllm_arguments(config)

    async def check(self, generation: Generation) -> None:
        if self._llm.errored:
            raise unavailable("The engine has died and is being replaced.", EngineGone)
        # vLLM may have settled on a shorter context than the router read from the model's files.
        length = self._llm.model_config.max_model_len
        check_context(len(generation.prompt), generation.sampling.max_tokens, length, "prompt")
        if generation.sampling.grammar:
            await asyncio.to_thread(self._verify, generation)  # Reading a grammar can take long.
        else:
            self._verify(generation)

    def _verify(self, generation: Generation) -> None:
        inputs, grammar = self._llm.input_processor, generation.sampling.grammar
        try:
            _params(generation).verify(
                inputs.model_config, inputs.speculative_config, inputs.structured_outputs_config, inputs.tokenizer
            )
        except (VLLMClientError, ValueError) as error:
            if grammar and "struct" in str(error).lower():
                raise grammar.refusal(error.__cause__ or error) from None
            raise _refusal(error) from None

    async def generate(self, generation: Generation, emit: Emit) -> None:
        prompt: dict[str, Any] = {"type": "token", "prompt_token_ids": generation.prompt.tolist()}
        if generation.cache_salt:
            prompt["cache_salt"] = generation.cache_salt
        try:
            async with aclosing(self._llm.generate(prompt, _params(generation), generation.id)) as results:
                async for result in results:
                    emit(_output(result, generation.sampling.logprobs))
        except VLLMClientError as error:
            raise _refusal(error) from None
        except EngineDeadError:
            raise unavailable("The engine died while it was generating.", EngineLost) from None
        except GracefulHTTPError as error:
            raise unavailable(str(error)) from None

    async def check_health(self) -> None:
        await self._llm.check_health()

    def close(self) -> None:
        self._llm.shutdown()


class _CacheWatch(StatLoggerBase):  # type: ignore[misc]
    def __init__(self, engine: VllmEngine) -> None:
        self._engine = engine

    def record(self, scheduler_stats: Any, *_: object, **__: object) -> None:
        if scheduler_stats:
            self._engine.kv_cache_usage = scheduler_stats.kv_cache_usage

    def log_engine_initialized(self) -> None:
        """vLLM requires it."""


def _refusal(error: Exception) -> RequestError:
    return RequestError(str(error), getattr(error, "parameter", None))


def _params(generation: Generation) -> Any:
    sampling = generation.sampling
    return SamplingParams(
        detokenize=False,
        output_kind=RequestOutputKind.DELTA,
        stop_token_ids=list(sampling.stop_token_ids),
        structured_outputs=sampling.grammar and StructuredOutputsParams(structural_tag=sampling.grammar.tag),
        **{name: getattr(sampling, name) for name in _SAME_NAME},
    )


def _output(result: Any, alternatives: int | None) -> Output:
    [delta] = result.outputs
    if delta.finish_reason not in (None, "stop", "length"):
        raise unavailable(f"vLLM ended the generation early, with the reason {delta.finish_reason!r}.")
    tokens = list(delta.token_ids)
    logprobs = None
    if alternatives is not None:
        logprobs = [_logprob(token, top, alternatives) for token, top in zip(tokens, delta.logprobs, strict=True)]
    return Output(tokens, delta.finish_reason, result.num_cached_tokens or 0, logprobs)


def _logprob(token: int, top: dict[int, Any], alternatives: int) -> Logprob:
    ranked = sorted(top.items(), key=lambda item: -item[1].logprob)
    return Logprob(top[token].logprob, [(id, entry.logprob) for id, entry in ranked[:alternatives]])
