"""These functions measure output tokens a second, of a server or of a bare vLLM engine.

`options` are those of gpu_check.py: `model`, `streams`, `prompt_tokens` and `output_tokens`.
"""

import asyncio
import json
import os
import random
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import aiohttp

from callgate_deployments.engines.selection import vllm_runs_on_cpu

_ORDINARY_TOKEN_IDS = range(1000, 20_000)  # Within any vocabulary, and clear of control tokens.
_WARM_UP_TOKENS = 2
_WARM_UP_STREAMS_ON_CPU = 4


def server_throughput(options, url):
    """Return the tokens a second that the Completions route of a running server streams."""
    return asyncio.run(_measure_server(options, url))


def bare_engine_throughput(options, flags):
    """Return the tokens a second of an `AsyncLLM` that has these flags.

    It has no HTTP and makes no text, so this is the most that any front end could reach. It runs
    in a process of its own, whose end frees the GPU.
    """
    with ProcessPoolExecutor(max_workers=1, mp_context=get_context("spawn")) as process:
        return process.submit(_run_bare_engine, options, flags).result()


async def _tokens_per_second(options, generate):
    """Warm up, and then time all the streams at once.

    `generate(prompt, length)` runs one stream, and returns how many tokens it got.
    """
    warm_up_prompts = _random_prompts(options)
    if vllm_runs_on_cpu():
        warm_up_prompts = warm_up_prompts[:_WARM_UP_STREAMS_ON_CPU]
    await asyncio.gather(*(generate(prompt, _WARM_UP_TOKENS) for prompt in warm_up_prompts))

    length = options.output_tokens
    started = time.perf_counter()
    streams = [generate(prompt, length) for prompt in _random_prompts(options)]
    counts = await asyncio.gather(*streams)
    seconds = time.perf_counter() - started
    if set(counts) != {length}:
        raise SystemExit(
            f"Each stream should have had {length} tokens, and they had {set(counts)}."
        )
    return sum(counts) / seconds


def _random_prompts(options):
    """Return token ids for each stream. They are new each time, so that no prefix cache helps."""
    length = options.prompt_tokens
    return [random.choices(_ORDINARY_TOKEN_IDS, k=length) for _ in range(options.streams)]


async def _measure_server(options, url):
    async def generate(prompt, length):
        body = {
            "model": options.model,
            "prompt": prompt,
            "max_tokens": length,
            "ignore_eos": True,
            "temperature": 0,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        async with session.post(f"{url}/v1/completions", json=body) as response:
            lines = (await response.read()).splitlines()
        events = [line for line in lines if line.startswith(b"data: ")]
        usage_chunk = json.loads(events[-2].removeprefix(b"data: "))  # The last event is [DONE].
        return usage_chunk["usage"]["completion_tokens"]

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None),
        raise_for_status=True,
    ) as session:
        return await _tokens_per_second(options, generate)


def _run_bare_engine(options, flags):
    os.dup2(2, 1)  # vLLM's log goes to standard error, since standard output is for the result.
    return asyncio.run(_measure_bare_engine(options, flags))


async def _measure_bare_engine(options, flags):
    from vllm import AsyncEngineArgs, SamplingParams
    from vllm.sampling_params import RequestOutputKind
    from vllm.usage.usage_lib import UsageContext
    from vllm.utils.argparse_utils import FlexibleArgumentParser
    from vllm.v1.engine.async_llm import AsyncLLM

    async def generate(prompt, length):
        sampling = SamplingParams(
            max_tokens=length,
            ignore_eos=True,
            temperature=0,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
        )
        steps = engine.generate({"prompt_token_ids": prompt}, sampling, uuid.uuid4().hex)
        return sum([len(step.outputs[0].token_ids) async for step in steps])

    parser = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())
    arguments = AsyncEngineArgs.from_cli_args(parser.parse_args(["--model", options.model, *flags]))
    engine = AsyncLLM.from_engine_args(arguments, usage_context=UsageContext.OPENAI_API_SERVER)
    try:
        return await _tokens_per_second(options, generate)
    finally:
        engine.shutdown()
