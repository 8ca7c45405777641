"""How many routers are wanted when they listen on a port of their own. Serve adds the bounds and the delays."""

from typing import Any

OPEN_REQUESTS = "open_requests"


def wanted_routers(context: Any) -> tuple[float, dict[str, Any]]:
    loads = (context.aggregated_metrics or {}).get(OPEN_REQUESTS)
    if not loads:
        return context.target_num_replicas, {}
    return max(1, sum(loads.values()) / context.config.get_target_ongoing_requests()), {}
