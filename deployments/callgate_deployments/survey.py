"""Asking Serve for the replicas, and the engines for their load."""

import asyncio
from contextlib import suppress
from typing import Any

from ray import serve

from callgate_deployments.names import ROUTER, deployment_name
from callgate_router.errors import unavailable
from callgate_router.fleet import Deployment, Fleet, ReplicaLoad

_TIMEOUT_S = 5


async def survey(handles: dict[str, Any]) -> Fleet:
    application = next(iter(handles.values())).app_name
    known = (await asyncio.to_thread(serve.status)).applications[application].deployments

    async def describe(name: str, handle: Any = None) -> Deployment:
        if not (found := known.get(name)):
            raise unavailable("The application is being deployed anew.")
        states = {str(getattr(state, "value", state)): count for state, count in found.replica_states.items()}
        loads = []
        if handle and states.get("RUNNING"):  # Asking a model that has no replica would start one.
            with suppress(TimeoutError):
                calls = handle.broadcast("load")
                loads = await asyncio.wait_for(calls.results_async(return_exceptions=True), _TIMEOUT_S)
        return Deployment(found.status.value, found.message, states, [x for x in loads if isinstance(x, ReplicaLoad)])

    models = await asyncio.gather(*(describe(deployment_name(name), handle) for name, handle in handles.items()))
    return Fleet(await describe(ROUTER), dict(zip(handles, models, strict=True)))
