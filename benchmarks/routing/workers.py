"""This module has the modelled workers that every real router gets, and serves them to the peers.

They are Callgate's replay engine, with the simulator's sizes. Tokens and time are both cut to a
quarter, so that a small machine can play the traces.

Run as a module with ports, it serves a worker on each, as `vllm serve` would.
"""

import asyncio
import json
import os
import sys
from contextlib import suppress
from functools import cache, partial

import uvloop
from aiohttp import web

from benchmarks.routing.simulated_replica import CACHE_TOKENS, PREFILL_TOKENS_PER_S
from callgate_deployments.engines.replay_engine import ReplayEngine
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import CacheHit, Generation, Sampling
from callgate_router.core.ids import pack_ids
from callgate_router.models.checkpoint import Checkpoint
from tests.support.models import SMALL

SCALE = 4
REPLICAS = 8
MODEL = {
    "name": "m",
    "model": SMALL,
    "engine": "replay",
    "replay": {"name": "script", "text": json.dumps({"match": "", "text": "word " * 100})},
    "replay_step_ms": 20,
    "replay_cache_tokens": CACHE_TOKENS // SCALE,
    "replay_prefill_tokens_per_s": PREFILL_TOKENS_PER_S,
    "engine_args": {"max_model_len": 2**17},
}


@cache
def checkpoint():
    return Checkpoint(ModelConfig(**MODEL))


class Worker:
    def __init__(self):
        self._engine = ReplayEngine(checkpoint())

    async def complete(self, prompt, max_tokens):
        """Yield a stream with only the first token and the end, which spares the peers' CPU."""
        ids = pack_ids(checkpoint().tokenizer.encode(prompt))
        generation = Generation(os.urandom(8).hex(), ids, Sampling(max_tokens=max_tokens))
        has_begun = asyncio.Event()
        hits = []

        def receive(output):
            if isinstance(output, CacheHit):
                hits.append(output.tokens)
            else:
                has_begun.set()

        generating = asyncio.create_task(self._engine.generate(generation, receive))
        await has_begun.wait()
        yield b'data: {"choices":[{"index":0,"text":"word"}]}\n\n'
        await generating
        usage = {"prompt_tokens": len(ids), "prompt_tokens_details": {"cached_tokens": sum(hits)}}
        yield b"data: %s\n\ndata: [DONE]\n\n" % json.dumps({"choices": [], "usage": usage}).encode()


async def serve(port, complete):
    """Serve Completions from `complete`, and what else the peers ask a worker for."""

    async def completions(request):
        body = await request.json()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        async for chunk in complete(body["prompt"], body["max_tokens"]):
            await response.write(chunk)
        return response

    async def tokenize(request):
        ids = list(checkpoint().tokenizer.encode((await request.json())["prompt"]))
        return web.json_response({"tokens": ids, "count": len(ids), "max_model_len": 2**17})

    async def constant(answer, request):
        return web.json_response(answer)

    card = {"id": "m", "object": "model", "owned_by": "vllm", "root": "m", "max_model_len": 2**17}
    application = web.Application(client_max_size=2**24)
    application.router.add_post("/v1/completions", completions)
    application.router.add_post("/tokenize", tokenize)
    application.router.add_get("/health", partial(constant, {}))
    application.router.add_get("/version", partial(constant, {"version": "0.35.0"}))
    application.router.add_get("/v1/models", partial(constant, {"object": "list", "data": [card]}))
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()


async def main():
    for port in sys.argv[1:]:
        await serve(int(port), Worker().complete)
    await asyncio.Future()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        uvloop.run(main())
