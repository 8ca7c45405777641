"""The router apart from HTTP: it finds a tenant's model and starts the reply."""

import asyncio
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from callgate_router.books import Books
from callgate_router.caller import Caller
from callgate_router.config.schema import Config
from callgate_router.engine import Engine
from callgate_router.errors import RequestError, suggest
from callgate_router.model import Model
from callgate_router.replies.reply import Reply
from callgate_router.request import Request
from callgate_router.store import Store
from callgate_router.tenants.archive import Archive
from callgate_router.tenants.directory import Directory, Memory
from callgate_router.tenants.tenant import Tenant
from callgate_router.threads import Threads
from callgate_router.ticket import Ticket

logger = logging.getLogger(__name__)

T = TypeVar("T")
_LARGE_BODY = 2**19


class Router:
    def __init__(
        self, config: Config, models: Sequence[Model], engines: Mapping[str, Engine], memory: Memory | None = None
    ) -> None:
        self.config = config
        self.is_stopping = False
        self.directory = Directory(config, memory)
        self.store = Store(config.store or os.environ.get("CALLGATE_STORE"), os.environ.get("CALLGATE_STORE_PASSWORD"))
        if config.router.replicas.max > 1 and not self.store.exists:
            logger.warning("There is no `store`, so each router has limits and stored responses of its own.")
        self.books = Books(config, self.directory, self.store)
        self.archive = Archive(self.store, config.stored_responses)
        self._models = {name: model for model in models for name in model.config.names}
        self._engines = engines
        self._threads = Threads()

    async def ready(self) -> None:
        await asyncio.gather(*(engine.ready() for engine in self._engines.values()))

    async def run(self) -> None:
        """The work that goes on between requests."""
        await asyncio.gather(self.directory.follow(), self.store.watch(), self.books.quotas.run())

    def models(self, tenant: Tenant) -> dict[str, Model]:
        """By name and by alias. For a tenant, the others do not exist."""
        return {name: model for name, model in self._models.items() if tenant.may_use(model.config.name)}

    def model(self, name: str | None, tenant: Tenant) -> Model:
        models = self.models(tenant)
        if not name:
            if len(set(models.values())) != 1:
                raise RequestError("`model` is required, since there is not just one.", "model")
            return next(iter(models.values()))
        if name not in models:
            shown = name[:200]
            message = f"The model `{shown}` does not exist{suggest(shown, models) or '.'}"
            raise RequestError(message, "model", 404, "model_not_found")
        return models[name]

    def reply(self, request: Request, caller: Caller) -> Reply:
        tenant = caller.tenant
        model = self.model(request.model, tenant)
        name = model.config.name
        build = partial(self.in_thread, tenant, partial(model.choices, request, tenant))
        return Reply(build, request.n, self._engines[name], model.config, Ticket(caller, name, self.books))

    async def read(self, tenant: Tenant, size: int, work: Callable[[], T]) -> T:
        """For work that grows with a body of this size, but is quick for most."""
        return await self.in_thread(tenant, work) if size > _LARGE_BODY else work()

    async def in_thread(self, tenant: Tenant, work: Callable[[], T]) -> T:
        """For work that grows with a prompt."""
        return await self._threads.run(tenant.name, work)
