"""Engines for the router's tests, and the real channel through which the router reaches them."""

import asyncio

from callgate_deployments.channel.engine_end import AllLinks, RouterLink
from callgate_deployments.channel.router_end import EngineLink, RouterSocket
from callgate_deployments.engines.interface import info_from_checkpoint
from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.engines.selection import engine_class
from callgate_router.core.engine import Admitted, CacheHit, GrammarVerdict, Started, Tokens
from callgate_router.core.errors import engine_failure, unavailable


class _WithoutTrials(QueuedEngine):
    async def try_grammar(self, tenant, tag):
        return GrammarVerdict()


def local_engine(model):
    """An engine that passes every grammar untried, since the first trial takes seconds."""
    return _WithoutTrials(engine_class(model.config)(model.checkpoint), model.config)


def engine_with_trials(model):
    return QueuedEngine(engine_class(model.config)(model.checkpoint), model.config)


class OverTheChannel:
    """An engine behind a real socket, so that all it gets and gives is encoded as in a cluster."""

    def __init__(self, engine, model):
        self._engine = engine
        self._info = getattr(engine, "info", None) or info_from_checkpoint(model.checkpoint)

    async def connect(self):
        opened = asyncio.Event()
        self._socket = RouterSocket("127.0.0.1")
        self._link = EngineLink(self._socket, opened.set)
        far_end = RouterLink(
            address=self._link.address,
            engine=self._engine,
            info=self._info,
            all_links=AllLinks(),
            news=self._engine.admission.news if hasattr(self._engine, "admission") else None,
        )
        self._serving = asyncio.create_task(far_end.serve(heartbeat_s=1))
        await asyncio.wait_for(opened.wait(), 30)

    async def disconnect(self):
        self._serving.cancel()
        await asyncio.wait([self._serving])
        self._socket.close()

    @property
    def context_length(self):
        return self._link.info.context_length

    async def try_grammar(self, tenant, tag):
        if not hasattr(self._engine, "try_grammar"):
            return GrammarVerdict()
        return await self._link.try_grammar(tenant, tag)

    async def read_image(self, query):
        return await self._link.read_image(query)

    async def generate(self, generation, emit):
        await self._link.generate(generation, emit)


class Dying:
    """It fails after one token."""

    def __init__(self, model):
        self.hello = model.tokenizer.encode("Hello")

    async def generate(self, generation, emit):
        emit(Admitted())
        emit(Tokens(self.hello))
        raise unavailable("The engine died.")


class Watched:
    """An engine that keeps its last generation, and can pretend that some of it was `cached`.

    Give `around` as `make_engine`.
    """

    cached = 0
    images_read = 0

    def around(self, model):
        self._engine = local_engine(model)
        self._decode = model.tokenizer.decode
        return self

    @property
    def prompt(self):
        return self._decode(self.generation.prompt)

    async def read_image(self, query):
        self.images_read += 1
        return await self._engine.read_image(query)

    async def generate(self, generation, emit):
        def emit_with_cache_hit(update):
            emit(update)
            if isinstance(update, Started) and self.cached:
                emit(CacheHit(self.cached))

        self.generation = generation
        await self._engine.generate(generation, emit_with_cache_hit)


class LostOnce:
    """A real engine that is lost after as many more updates as a test sets `updates` to."""

    def __init__(self, engine):
        self.read_image = engine.read_image
        self.info = engine.info
        self.updates = None
        self._engine = engine

    async def generate(self, generation, emit):
        def emit_until_lost(update):
            if self.updates == 0:
                self.updates = None
                raise engine_failure()
            if self.updates:
                self.updates -= 1
            emit(update)

        await self._engine.generate(generation, emit_until_lost)
