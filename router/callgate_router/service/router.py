"""`Router`, which holds a router's parts, finds a tenant's model and creates the reply."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from callgate_router.accounting.request_accounting import RequestAccounting, new_request_id
from callgate_router.accounting.router_accounting import Accounting
from callgate_router.apis.body_cache import BodyCache
from callgate_router.config.access import AccessConfig
from callgate_router.config.schema import ClusterConfig
from callgate_router.core.background import keep_running
from callgate_router.core.errors import RequestError, no_replica
from callgate_router.core.request import MAX_SESSION_LENGTH, Request
from callgate_router.core.sized_cache import BYTES_PER_MB
from callgate_router.core.threads import TenantThreadPool
from callgate_router.models.catalog import Catalog
from callgate_router.models.constraints.schema_sandbox import start_sandbox
from callgate_router.models.served_model import ModelVersion, ServedModel
from callgate_router.replies.cache_diagnosis import CacheDiagnosis, fingerprint_store
from callgate_router.replies.candidates import Candidates
from callgate_router.replies.exact_history import ExactHistory, history_store
from callgate_router.replies.preparation import Preparation
from callgate_router.replies.reply import Reply
from callgate_router.routing.weighted import conversation_key
from callgate_router.service.catalog_metrics import CatalogMetrics
from callgate_router.service.open_requests import OpenRequests
from callgate_router.storage.database import Database
from callgate_router.storage.response_store import ResponseStore
from callgate_router.storage.retention import enforce_retention
from callgate_router.storage.valkey_store import ValkeyStore
from callgate_router.tenants.caller import Caller
from callgate_router.tenants.directory import AccessSnapshot, TenantDirectory
from callgate_router.tenants.issued_keys import IssuedKeys
from callgate_router.tenants.reservation import QuotaReservation
from callgate_router.tenants.tenant import Tenant

logger = logging.getLogger(__name__)

T = TypeVar("T")
_LARGE_BYTES = 2**15
_FIRST_READ_TIMEOUT_S = 8


class Router:
    """All that one router holds: the catalog of models, tenants, storage and accounting."""

    def __init__(
        self, config: ClusterConfig, catalog: Catalog, access_snapshot: AccessSnapshot | None = None
    ) -> None:
        self.config = config
        self.catalog = catalog
        self.is_stopping = False
        self.open_requests = OpenRequests()
        self.directory = TenantDirectory(config, catalog.names, access_snapshot)
        self.store = ValkeyStore(
            config.store or os.environ.get("CALLGATE_STORE"),
            os.environ.get("CALLGATE_STORE_PASSWORD"),
        )
        if config.router.replicas.max > 1 and not self.store.is_configured:
            logger.warning(
                "There is no `store`, so each router has limits and stored responses of its own."
            )
        self.database = Database(config.database_url)
        self.issued_keys = IssuedKeys(self.database, self.directory, config.state_folder)
        self.accounting = Accounting(config, self.directory, self.store, self.database)
        self.response_store = ResponseStore(self.store, config.stored_responses)
        self.accounting.metrics.registry.register(CatalogMetrics(lambda: self.catalog))
        self.bodies = BodyCache(config.router.body_cache_mb * BYTES_PER_MB)
        self._fingerprints = fingerprint_store(self.store)
        self._histories = history_store(self.store, config.exact_histories)
        self._threads = TenantThreadPool()

    async def ready(self) -> None:
        """Return once every model is ready or has failed, and at least one is ready."""
        while True:
            await asyncio.gather(*(model.wait_until_started() for model in self.catalog.models))
            if any(model.is_offered for model in self.catalog.models):
                return
            await asyncio.sleep(1)

    def change_catalog(self, catalog: Catalog, own_keys: AccessConfig | None) -> None:
        """Follow an edit. `own_keys` replace the tenants and keys of the configuration itself."""
        self.catalog = catalog
        self.directory.update(own_keys, catalog.names)

    async def read_database(self) -> None:
        """Learn the issued keys and what has been spent, before the first request is taken."""
        if not self.database.is_configured:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_READ_TIMEOUT_S):
                await self.issued_keys.poll()
                # An earlier router may have left records on the disk.
                await self.accounting.flush()
                await self.accounting.budgets.poll()

    async def run(self) -> None:
        """Do the background work until cancelled."""
        tasks = self.accounting.tasks | {
            "follows the tenants' file": self.directory.watch_file,
            "watches the store": self.store.watch,
            "starts the sandbox": start_sandbox,
        }
        if self.database.is_configured:
            tasks["follows issued keys"] = self.issued_keys.polling.run
            tasks["deletes old data"] = partial(
                enforce_retention, self.database, self.config.retention
            )
        try:
            await asyncio.gather(*(keep_running(purpose, work) for purpose, work in tasks.items()))
        finally:
            self.database.close()

    def main_version(self, name: str | None, tenant: Tenant) -> ModelVersion:
        """The version whose token ids and context length stand for the name in a request."""
        catalog = self.catalog
        version = catalog.main_model(catalog.resolve(name, tenant)).current
        if not version:
            raise no_replica()
        return version

    def begin_request(self, caller: Caller) -> RequestAccounting:
        """The accounting of a new request to run a model. The caller must see that it is closed."""
        accounting = RequestAccounting(caller, self.accounting)
        self.open_requests.accountings.add(accounting)
        return accounting

    @asynccontextmanager
    async def within_limits(self, tenant: Tenant) -> AsyncIterator[dict[str, str]]:
        """Count work that runs no model as a request of the tenant, and give its headers."""
        id = new_request_id()
        reservation = QuotaReservation(self.accounting.quotas, tenant, slot=id)
        try:
            await reservation.claim_request()
            yield {"request-id": id} | reservation.headers
        except RequestError as error:
            error.headers |= reservation.headers
            raise
        finally:
            await reservation.release(used_tokens=0)

    def reply(self, request: Request, accounting: RequestAccounting) -> Reply:
        """The reply to a request. Nothing runs until `async with` enters it."""
        if accounting.session:
            request = replace(request, session=accounting.session[:MAX_SESSION_LENGTH])
        name = self.note_name(request.model, accounting)
        key = conversation_key(accounting.tenant.name, request.prompts[0])

        def find_candidates() -> list[ServedModel]:
            catalog = self.catalog
            if request.has_token_ids and name in catalog.routes:
                return [catalog.main_model(name)]  # To another model they may mean other text.
            return catalog.candidates(name, key)

        for target in find_candidates()[:1]:
            accounting.model = target.names[0]
        accounting.user = request.user
        diagnosis = CacheDiagnosis(self._fingerprints, request, key, accounting)
        history = self.new_history(accounting.tenant)
        in_thread = partial(self.in_thread, accounting.tenant)
        return Reply(
            request=request,
            candidates=Candidates(find_candidates, key, accounting),
            preparation=Preparation(request, accounting, diagnosis, history, in_thread),
            accounting=accounting,
        )

    def note_name(self, name: str | None, accounting: RequestAccounting) -> str:
        """Check the name in a request or supply it, and note its model and route for the record."""
        catalog = self.catalog
        name = catalog.resolve(name, accounting.tenant)
        accounting.model = catalog.main_model(name).names[0]
        accounting.route = name if name in catalog.routes else ""
        return name

    async def in_thread(self, tenant: Tenant, work: Callable[[], T]) -> T:
        """Run work that grows with a prompt in one of the tenant's threads."""
        return await self._threads.run(tenant.lane, work)

    async def in_thread_if_large(self, tenant: Tenant, size: int, work: Callable[[], T]) -> T:
        """Run work on `size` bytes. For a few, it costs less than using a thread."""
        if size > _LARGE_BYTES:
            return await self.in_thread(tenant, work)
        return work()

    def new_history(self, tenant: Tenant) -> ExactHistory:
        return ExactHistory(self._histories, tenant, partial(self.in_thread, tenant))
