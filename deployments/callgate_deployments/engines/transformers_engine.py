"""A real model with no GPU. Generations take turns, one forward pass each, on one thread."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from callgate_deployments.engines.arguments import check_names
from callgate_deployments.engines.torch_grammar import Grammars, Matcher
from callgate_deployments.engines.torch_sampler import Sampler
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Emit, Generation, Output
from callgate_router.errors import ConfigError

_PREFILL_TOKENS = 256  # A long prompt is read in parts, so that others get their turn and an abort takes effect.
_DTYPES = {
    "auto": torch.float32,  # Most CPUs only emulate the shorter types.
    "float": torch.float32,
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "half": torch.float16,
    "float16": torch.float16,
}


class TransformersEngine:
    def __init__(self, checkpoint: Checkpoint) -> None:
        from transformers import AutoModelForCausalLM

        config = checkpoint.config
        self._context_length = checkpoint.context_length
        self.kv_cache_usage = 0.0
        self._grammars = Grammars(checkpoint)
        self._network: Any = AutoModelForCausalLM.from_pretrained(
            config.model,
            revision=config.revision,
            trust_remote_code=config.trust_remote_code,
            dtype=_DTYPES[config.engine_args.get("dtype", "auto")],
        )
        self._thread = ThreadPoolExecutor(1, "transformers")

    @staticmethod
    def check_config(config: ModelConfig) -> None:
        check_names(config, ["dtype"])
        if str(dtype := config.engine_args.get("dtype", "auto")) not in _DTYPES:
            raise ConfigError(f"dtype is {dtype!r}, not one of {', '.join(_DTYPES)}")
        if config.workers > 1 or config.gpus_per_worker:
            raise ConfigError("the transformers engine runs in one process on the CPU: use the vllm engine")

    async def check(self, generation: Generation) -> None:
        if grammar := generation.sampling.grammar:
            await asyncio.to_thread(self._grammars.compile, grammar)  # The result is cached.

    async def generate(self, generation: Generation, emit: Emit) -> None:
        steps = self._steps(generation)
        while True:
            output = await asyncio.get_running_loop().run_in_executor(self._thread, next, steps)
            if output:
                emit(output)
                if output.finish:
                    return

    async def check_health(self) -> None:
        """There is nothing that could die apart from this process."""

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @torch.inference_mode()
    def _steps(self, generation: Generation) -> Iterator[Output | None]:
        sampling, sampler = generation.sampling, Sampler(generation)
        limit = sampling.max_tokens or self._context_length - len(generation.prompt)
        matcher = sampling.grammar and Matcher(self._grammars.compile(sampling.grammar), sampling.stop_token_ids)
        unread, cache = generation.prompt.tolist(), None
        while True:
            ids, unread = torch.tensor([unread[:_PREFILL_TOKENS]]), unread[_PREFILL_TOKENS:]
            result = self._network(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
            cache = result.past_key_values
            if unread:
                yield None
                continue
            logits = result.logits[0, -1].float()
            token = sampler.choose(matcher.restrict(logits) if matcher else logits)
            if matcher:
                matcher.accept(token)
            unread, logprobs = [token], sampler.score(logits, token)
            if token in sampling.stop_token_ids:
                yield Output([token], "stop", logprobs=logprobs)
            else:
                yield Output([token], "length" if len(sampler.output) == limit else None, logprobs=logprobs)
