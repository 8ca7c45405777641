"""`balancing` as one of Serve's request routers."""

from typing import Any

from ray.serve.request_router import FIFOMixin, RequestRouter

from callgate_deployments.balancing import ranked


class AffinityRouter(FIFOMixin, RequestRouter):  # type: ignore[misc]
    """The calls of one HTTP request share the id by which Serve finds them, and without the mixin it would spin."""

    def initialize_state(self, slots: int) -> None:
        self._slots = slots

    async def choose_replicas(self, candidate_replicas: list[Any], pending_request: Any = None) -> list[list[Any]]:
        """Each answer to a call tells Serve the replica's whole load, that of other routers included."""
        replicas = {replica.replica_id.unique_id: replica for replica in candidate_replicas}
        loads = {name: self.replica_queue_len_cache.get(each.replica_id) or 0 for name, each in replicas.items()}
        affinity = b""
        if pending_request:
            pending_request.routing_context.should_backoff = True  # Otherwise it would spin while none answers.
            affinity = pending_request.args[-1] if pending_request.args else b""
        return [[replicas[name]] for name in ranked(loads, affinity, self._slots)]
