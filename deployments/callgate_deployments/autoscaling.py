"""How many replicas are wanted, where requests do not pass through Serve. Serve adds the bounds and the delays."""

from typing import Any

OPEN_REQUESTS = "open_requests"  # Each replica reports this.


def wanted_replicas(context: Any) -> tuple[float, dict[str, Any]]:
    loads = (context.aggregated_metrics or {}).get(OPEN_REQUESTS)
    if not loads:
        return context.target_num_replicas, {}
    return sum(loads.values()) / context.config.get_target_ongoing_requests(), {}
