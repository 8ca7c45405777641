"""The environment of a private Ray cluster, which contacts nothing but the model hub."""

import os
import resource
import secrets
import site
from pathlib import Path

from callgate_deployments.engines.choice import LOCAL_VLLM
from callgate_deployments.local.ports import free_ports
from callgate_deployments.settings import ANY_CLUSTER

HAPROXY = {
    "RAY_SERVE_ENABLE_HA_PROXY": "1",
    "RAY_SERVE_HAPROXY_NBTHREAD": "1",
    "RAY_SERVE_HAPROXY_HARD_STOP_AFTER_S": "86400",  # Scaling routers reloads HAProxy. Streams must outlive that.
    "SERVE_SOCKET_REUSE_PORT_ENABLED": "1",  # It shares the port that the supervisor holds.
}
_HAPROXY_FILES = {  # Serve puts a node's id into each path, and a socket's path can have only 97 characters.
    "CONFIG_FILE_LOC": "haproxy.cfg",
    "SERVER_STATE_FILE": "state",
    "SOCKET_PATH": "admin",
    "EXPORTER_SOCKET_PATH": "exporter",
    "METRICS_SOCKET_PATH": "metrics",
}
_PORTS = (
    "AUTOSCALER_METRIC_PORT",
    "DASHBOARD_METRIC_PORT",
    "RAY_SERVE_HAPROXY_METRICS_PORT",
    "RAY_SERVE_HAPROXY_STATS_PORT",
    "RAY_SERVE_FALLBACK_PROXY_HTTP_PORT",
)


def private_environment(folder: Path) -> dict[str, str]:
    """The caller's variables, with what keeps Ray on this machine and apart from other clusters on it."""
    # Without this file in its home, Ray asks cloud metadata addresses where it runs, even with statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    token = folder / ".ray" / "auth_token"
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex(32))
    home = Path.home()
    defaults = (
        ANY_CLUSTER
        | LOCAL_VLLM
        | {
            # What would otherwise move with HOME.
            "XDG_CACHE_HOME": str(home / ".cache"),
            "XDG_CONFIG_HOME": str(home / ".config"),
            "PYTHONUSERBASE": site.getuserbase(),
            "TRITON_HOME": str(home),
            "FLASHINFER_WORKSPACE_BASE": str(home),
            "RAY_SERVE_HAPROXY_MAXCONN": str(_most_connections()),
            "RAY_DEDUP_LOGS": "0",  # Usage records look alike.
            "PYTHONWARNINGS": "ignore::DeprecationWarning",
            "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
        }
    )
    private = {
        "HOME": str(folder),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "VLLM_NO_USAGE_STATS": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "RAY_SERVE_HAPROXY_SERVER_STATE_BASE": str(folder),
        **{f"RAY_SERVE_HAPROXY_{name}": str(folder / file) for name, file in _HAPROXY_FILES.items()},
        **{name: str(port) for name, port in zip(_PORTS, free_ports(len(_PORTS)), strict=True)},
    }
    return defaults | dict(os.environ) | private


def _most_connections() -> int:
    """HAProxy does not start unless it may open two and a half files for each connection, and a few more."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return min(2**15, files // 3) if files > 0 else 2**15
