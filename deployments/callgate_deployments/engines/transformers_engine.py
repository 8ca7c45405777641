"""The engine that runs a real model on the CPU, with `transformers`."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from prometheus_client import Metric

from callgate_deployments.engines.arguments import check_names
from callgate_deployments.engines.interface import EmitOutput, info_from_checkpoint
from callgate_deployments.engines.torch_grammar import GrammarCompiler, GrammarMatcher
from callgate_deployments.engines.torch_sampler import Sampler
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Finished, Generation, Output, Tokens
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint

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

    def __init__(self, checkpoint: Checkpoint) -> None:
        from transformers import AutoModelForCausalLM

        config = checkpoint.config
        self.info = info_from_checkpoint(checkpoint)
        self.kv_cache_usage = 0.0
        self._grammars = GrammarCompiler(checkpoint)
        self._network: Any = AutoModelForCausalLM.from_pretrained(
            config.model,
            revision=config.revision,
            token=config.hub_token,
            trust_remote_code=config.trust_remote_code,
            dtype=_DTYPES[config.engine_args.get("dtype", "auto")],
        )
        self._thread = ThreadPoolExecutor(1, "transformers")

    @staticmethod
    def check_config(config: ModelConfig) -> None:
        check_names(config, ["dtype"])
        dtype = config.engine_args.get("dtype", "auto")
        if str(dtype) not in _DTYPES:
            raise ConfigError(f"dtype is {dtype!r}, not one of {', '.join(_DTYPES)}")
        if config.workers > 1 or config.gpus_per_worker:
            raise ConfigError(
                "the transformers engine runs in one process on the CPU: use the vllm engine"
            )

    async def check(self, generation: Generation) -> None:
        if grammar := generation.sampling.grammar:
            await asyncio.to_thread(self._grammars.compile, grammar)  # The result is cached.

    async def generate(self, generation: Generation, emit: EmitOutput) -> None:
        steps = self._steps(generation)
        while True:
            output = await asyncio.get_running_loop().run_in_executor(self._thread, next, steps)
            if output:
                emit(output)
                if isinstance(output, Finished):
                    return

    async def check_health(self) -> None:
        """There is nothing that could die apart from this process."""

    def metrics(self, waiting: int) -> list[Metric]:
        return []

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @torch.inference_mode()
    def _steps(self, generation: Generation) -> Iterator[Output | None]:
        """Run one forward pass for each item. It is None while the prompt is being read."""
        sampling = generation.sampling
        sampler = Sampler(generation)
        limit = sampling.max_tokens or self.info.context_length - len(generation.prompt)
        matcher = None
        if sampling.grammar:
            compiled = self._grammars.compile(sampling.grammar)
            matcher = GrammarMatcher(compiled, sampling.stop_token_ids)
        unread = generation.prompt.tolist()
        cache = None
        while True:
            ids = torch.tensor([unread[:_PREFILL_TOKENS]])
            unread = unread[_PREFILL_TOKENS:]
            result = self._network(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
            cache = result.past_key_values
            if unread:
                yield None
                continue
            logits = result.logits[0, -1].float()
            token = sampler.choose(matcher.restrict(logits) if matcher else logits)
            if matcher:
                matcher.accept(token)
            unread = [token]
            logprobs = sampler.score(logits, token)
            if token in sampling.stop_token_ids:
                yield Finished("stop", [token], logprobs)
            elif len(sampler.output) == limit:
                yield Finished("length", [token], logprobs)
            else:
                yield Tokens([token], logprobs)
