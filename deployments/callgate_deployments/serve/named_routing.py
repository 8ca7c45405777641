"""A request router for Serve that sends each call to the replica that the call names."""

from typing import Any

from ray.serve.request_router import RequestRouter

from callgate_deployments.serve.ray_internals import back_off_between_tries


class NamedRouting(RequestRouter):  # type: ignore[misc]
    """Routes by a call's first argument."""

    async def choose_replicas(
        self, candidate_replicas: list[Any], pending_request: Any = None
    ) -> list[list[Any]]:
        """The replica that the call names, or any replica if none has that name."""
        back_off_between_tries(pending_request)
        wanted = pending_request.args[:1]
        named = [replica for replica in candidate_replicas if _name(replica) in wanted]
        return [named or candidate_replicas]


def _name(replica: Any) -> str:
    return str(replica.replica_id.unique_id)
