"""A request router for Serve that sends a call to the replica that it names, and tells the roster which there are."""

from typing import Any

from ray.serve.request_router import RequestRouter

from callgate_deployments.roster import announce  # Serve copies this module by value, so it can hold no state.


class NamedRouting(RequestRouter):  # type: ignore[misc]
    def update_replicas(self, replicas: list[Any]) -> None:
        super().update_replicas(replicas)
        names = {replica.replica_id.unique_id for replica in replicas}
        announce(self._deployment_id.app_name, self._deployment_id.name, names)

    async def choose_replicas(self, candidate_replicas: list[Any], pending_request: Any = None) -> list[list[Any]]:
        """The name is a call's first argument. If no replica has it, any may answer."""
        pending_request.routing_context.should_backoff = True  # Otherwise it would spin while none answers.
        named = [each for each in candidate_replicas if each.replica_id.unique_id in pending_request.args[:1]]
        return [named or candidate_replicas]
