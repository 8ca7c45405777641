"""Joins a node to a cluster on loopback.

`ray start` would do that only with the setting that gives up loopback.
"""

import json
import signal
import sys

if __name__ == "__main__":
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    ports = {
        "min_worker_port": 0,
        "max_worker_port": 0,
        "node_manager_port": 0,
        "dashboard_agent_listen_port": 0,
    }
    node = Node(
        RayParams(
            object_store_memory=10**8, include_log_monitor=False, **ports, **json.loads(sys.argv[1])
        )
    )
    print("Ray runtime started", flush=True)
    signal.pause()
