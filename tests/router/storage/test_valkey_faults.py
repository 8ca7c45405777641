"""What routers make of a Valkey that pauses or refuses writes, and of their own stalls."""

import asyncio
import signal
import time
from contextlib import asynccontextmanager

import pytest
from valkey import Valkey

from callgate_router.config.access import Limits
from callgate_router.core.errors import RequestError
from callgate_router.storage import valkey_store
from callgate_router.storage.valkey_store import ValkeyStore
from callgate_router.tenants.quotas import Quotas
from callgate_router.tenants.reservation import QuotaReservation
from callgate_router.tenants.tenant import Tenant
from tests.support.tenants import needs_valkey, valkey

pytestmark = needs_valkey


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(valkey_store, "PROBE_EVERY_S", 0.02)
    with valkey() as running:
        yield running


@asynccontextmanager
async def watched(url):
    store = ValkeyStore(url)
    watching = asyncio.create_task(store.watch())
    yield store
    watching.cancel()
    await asyncio.wait([watching])


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def claimed(quotas, tenant, slot):
    reservation = QuotaReservation(quotas, tenant, slot)
    await reservation.claim_request()
    return reservation


def test_a_stall_of_the_event_loop_does_not_mark_the_store_as_down(server):
    async def main():
        async with watched(server.url) as store:
            command = asyncio.create_task(store.run_script("return 7", tenant="a", keys=[]))
            await asyncio.sleep(0)
            time.sleep(1.3)
            assert (await command, store.is_up) == (7, True)

    asyncio.run(main())


@pytest.mark.parametrize(
    ("fault", "repair"),
    [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
    ],
)
def test_a_store_that_refuses_writes_is_down(server, fault, repair):
    admin = Valkey.from_url(server.url)

    async def main():
        async with watched(server.url) as store:
            admin.execute_command(fault)
            await until(lambda: store.is_down)
            assert admin.ping()
            admin.execute_command(repair)
            await until(lambda: store.is_up)

    asyncio.run(main())


def test_slots_that_are_released_during_a_pause_are_free_after_it(server):
    tenant = Tenant("a", limits=Limits(concurrent_requests=2))

    async def main():
        async with watched(server.url) as store:
            quotas = Quotas(store)
            reservations = [await claimed(quotas, tenant, slot) for slot in "12"]
            server.process.send_signal(signal.SIGSTOP)
            await until(lambda: store.is_down)
            for reservation in reservations:
                await reservation.release(0)
            server.process.send_signal(signal.SIGCONT)
            await until(lambda: store.is_up)
            for slot in "34":
                await claimed(quotas, tenant, slot)
            with pytest.raises(RequestError, match="2 concurrent"):
                await claimed(quotas, tenant, "5")

    asyncio.run(main())


def test_replies_that_end_together_share_their_round_trips(server):
    tenant = Tenant("a", limits=Limits(concurrent_requests=100, tokens_per_minute=10**6))

    async def main():
        store = ValkeyStore(server.url)
        quotas = Quotas(store)
        streaming, *ending = [await claimed(quotas, tenant, str(slot)) for slot in range(51)]
        round_trips = []
        run_script = store.run_script

        def count_and_stream_on(*arguments, **options):
            round_trips.append(1)
            streaming.charge(1)
            return run_script(*arguments, **options)

        store.run_script = count_and_stream_on
        await asyncio.gather(*(reservation.release(0) for reservation in ending))
        assert len(round_trips) == 1

    asyncio.run(main())
