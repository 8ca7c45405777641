"""This module serves the modelled workers behind Ray's prefix router. `peers.py` starts it."""

import asyncio
import sys
from types import SimpleNamespace

import ray
from ray import serve
from ray.serve.config import RequestRouterConfig

from benchmarks.routing import workers
from benchmarks.routing.peers import IMBALANCE


@serve.deployment(
    num_replicas=workers.REPLICAS,
    max_ongoing_requests=256,
    ray_actor_options={"num_cpus": 0},
    logging_config={"enable_access_log": False},
    request_router_config=RequestRouterConfig(
        request_router_class="ray.serve.llm.request_router.PrefixCacheAffinityRouter",
        request_router_kwargs={"imbalanced_threshold": IMBALANCE},
    ),
)
class Replica:
    def __init__(self):
        self._worker = workers.Worker()

    async def __call__(self, request):
        async for chunk in self._worker.complete(request.prompt, request.max_tokens):
            yield chunk


async def serve_handle(port, handle):
    handle = handle.options(stream=True)

    def complete(prompt, max_tokens):  # The router reads the attribute `prompt`.
        return handle.remote(SimpleNamespace(prompt=prompt, max_tokens=max_tokens))

    await workers.serve(port, complete)
    await asyncio.Future()


if __name__ == "__main__":
    port, folder = sys.argv[1:]
    ray.init(
        _temp_dir=folder,
        address="local",
        num_cpus=2,
        include_dashboard=False,
        object_store_memory=2**28,
    )
    try:
        serve.start(proxy_location="Disabled")
        handle = serve.run(Replica.bind(), route_prefix=None)
        asyncio.run(serve_handle(int(port), handle))
    except KeyboardInterrupt:
        pass
    finally:
        ray.shutdown()
