"""The autoscaling policy for deployments whose requests do not pass through Serve.

Serve cannot count those requests, so each replica reports its own number. While there is no
replica, the routers report their backlogs.
"""

import time
from typing import Any

from callgate_deployments.serve.backlog import take_reports
from callgate_deployments.serve.names import DeploymentAddress

OPEN_REQUESTS = "open_requests"  # The name under which a replica reports it.
_REPORT_COUNTS_FOR_S = 2


def wanted_replicas(context: Any) -> tuple[float, dict[str, Any]]:
    """The number of replicas, and the policy's state. Serve adds the bounds and delays."""
    requests_per_replica = context.config.get_target_ongoing_requests()
    if not context.current_num_replicas:
        reports = _recent_reports(context)
        backlog = sum(requests for requests, _ in reports.values())
        wanted = max(context.target_num_replicas, backlog / requests_per_replica)
        return wanted, {"reports": reports}
    if by_replica := (context.aggregated_metrics or {}).get(OPEN_REQUESTS):
        return sum(by_replica.values()) / requests_per_replica, {}
    return context.target_num_replicas, {}


def _recent_reports(context: Any) -> dict[str, tuple[int, float]]:
    """Each router's backlog, and when it was reported. Routers do not all report at once."""
    now = time.monotonic()
    earlier = context.policy_state.get("reports", {})
    reports = {key: each for key, each in earlier.items() if now - each[1] < _REPORT_COUNTS_FOR_S}
    address = DeploymentAddress(context.app_name, context.deployment_name)
    return reports | {key: (requests, now) for key, requests in take_reports(address).items()}
