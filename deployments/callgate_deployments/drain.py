"""A pod's preStop hook: `python -m callgate_deployments.drain SECONDS [PID]`.

Manifests name this module, so it stays here. PID is the process that started Ray.
"""

import sys

from callgate_deployments.serve.drain import drain_nodes_under

if __name__ == "__main__":
    root_pid = int(sys.argv[2]) if len(sys.argv) > 2 else 1
    drain_nodes_under(root_pid, seconds=float(sys.argv[1]))
