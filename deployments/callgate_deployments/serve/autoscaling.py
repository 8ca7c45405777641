"""The autoscaling policies for deployments whose requests do not pass through Serve.

Serve cannot count those requests, so each replica reports its own number. While there is no
replica, the routers report their backlogs.
"""

import time
from typing import Any

from callgate_deployments.serve.backlog import take_reports
from callgate_deployments.serve.names import DeploymentAddress
from callgate_deployments.serve.ray_internals import stop_lowest_first
from callgate_router.config.replicas import EngineReplicas

# The names under which a replica reports. A router has only the first.
OPEN_REQUESTS = "open_requests"
QUEUED_TOKENS = "queued_tokens"
FIRST_TOKEN_S = "first_token_s"
CACHE_FILL = "cache_fill"
LIVE_TOKENS = "live_tokens"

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


class EnginePolicy:
    """Scales a model by its requests and by its tokens. `targets` are keys of `EngineReplicas`."""

    def __init__(self, **targets: float) -> None:
        self._targets = EngineReplicas.model_validate(targets)

    def __call__(self, context: Any) -> tuple[float, dict[str, Any]]:
        by_requests, state = wanted_replicas(context)
        metrics = context.aggregated_metrics or {}
        stop_lowest_first(context.deployment_id, metrics.get(LIVE_TOKENS, {}))

        def total(name: str) -> float:
            return float(sum(metrics.get(name, {}).values()))

        targets = self._targets
        if targets.target_first_token_s:
            by_prefill = total(FIRST_TOKEN_S) / targets.target_first_token_s
        else:
            by_prefill = total(QUEUED_TOKENS) / targets.target_queued_tokens
        by_cache = total(CACHE_FILL) / targets.target_cache_fill
        # One long prompt is read no sooner for there being more replicas.
        by_tokens = min(max(by_prefill, by_cache), total(OPEN_REQUESTS))
        return max(by_requests, by_tokens), state


def _recent_reports(context: Any) -> dict[str, tuple[int, float]]:
    """Each router's backlog, and when it was reported. Routers do not all report at once."""
    now = time.monotonic()
    earlier = context.policy_state.get("reports", {})
    reports = {key: each for key, each in earlier.items() if now - each[1] < _REPORT_COUNTS_FOR_S}
    address = DeploymentAddress(context.app_name, context.deployment_name)
    return reports | {key: (requests, now) for key, requests in take_reports(address).items()}
