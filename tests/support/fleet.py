"""Stand-ins for a deployment with very many replicas, behind the real links and the real queue."""

import asyncio
import resource
from contextlib import nullcontext
from types import SimpleNamespace

import zmq

from callgate_deployments.channel.engine_end import AllLinks, RouterLink
from callgate_deployments.channel.protocol import LinkAddress
from callgate_deployments.channel.router_end import RouterSocket
from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.interface import EngineInfo
from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.serve.remote_engine import RemoteEngine
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Finished, Tokens

STEP_S = 0.02
CONFIG = ModelConfig(model="stand-in", replicas=1000)


def allow_many_sockets():
    """Call it before this process makes its first socket of ZeroMQ."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    zmq.Context.instance().set(zmq.MAX_SOCKETS, 8192)


class TickingEngine:
    """An engine with no model and no cache. At each step, it gives every generation a token."""

    cache_capacity = kv_cache_usage = 0

    def __init__(self, slots):
        self.info = EngineInfo(revision=None, context_length=2**17, slots=slots)
        self.held = HeldPrefixes()
        self._step = None

    async def check(self, generation):
        pass

    async def generate(self, generation, emit):
        for _ in range(generation.sampling.max_tokens - 1):
            emit(Tokens([1]))
            if not self._step or self._step.done():
                self._step = asyncio.ensure_future(asyncio.sleep(STEP_S))
            await asyncio.shield(self._step)
        emit(Finished("length", [1]))


class StandInReplicas:
    """The replicas' side. Each is made when a router first links to it."""

    def __init__(self, slots=256):
        self.links = 0
        self._slots = slots
        self._replicas = {}

    async def link(self, name, address):
        if name not in self._replicas:
            engine = QueuedEngine(TickingEngine(self._slots), CONFIG, name)
            self._replicas[name] = (engine, AllLinks())
        engine, all_links = self._replicas[name]
        link = RouterLink(
            address=LinkAddress(**vars(address)),
            engine=engine,
            info=engine.info,
            all_links=all_links,
            news=engine.admission.news,
        )
        self.links += 1
        try:
            await link.serve(heartbeat_s=1)
        finally:
            self.links -= 1


class StandInRouter:
    """A router's `RemoteEngine` for `count` replicas. `link` takes the place of Serve's call."""

    def __init__(self, link, count):
        self._socket = RouterSocket("127.0.0.1")
        call = SimpleNamespace(remote=lambda *arguments: asyncio.ensure_future(link(*arguments)))
        backlog = SimpleNamespace(waiting=nullcontext)
        deployment = SimpleNamespace(
            socket=self._socket, handle=SimpleNamespace(link=call), backlog=backlog
        )
        self.engine = RemoteEngine(deployment, prefill=None, config=CONFIG)
        self.resize(count)

    @property
    def link_count(self):
        return len(self._socket.links)

    def resize(self, count):
        names = {f"replica-{number}" for number in range(count)}
        self.engine.update_replicas(names, prefillers=set(), may_get_more=True)

    async def close(self):
        self.resize(0)
        while self.link_count:
            await asyncio.sleep(0.05)
        self._socket.close()
