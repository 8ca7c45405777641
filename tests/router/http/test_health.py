"""The health probes while a router starts."""

import asyncio
import threading

from callgate_router.models.served_model import FixedModel
from tests.support.samples import user
from tests.support.servers import router, wait_for


def test_health_waits_for_every_model_while_the_others_answer(replayed, monkeypatch):
    has_started = threading.Event()

    async def wait_until_started(model):
        if model.names[0] == "slow":
            await asyncio.to_thread(has_started.wait, 60)

    monkeypatch.setattr(FixedModel, "wait_until_started", wait_until_started)
    with router(replayed, replayed | {"name": "slow", "aliases": []}) as server:
        assert server.chat(user("#hello"), model=replayed["name"]).status_code == 200
        probes = [server.http.get(path).status_code for path in ("/health", "/health/router")]
        assert probes == [503, 200]
        has_started.set()
        wait_for(server.healthy)
