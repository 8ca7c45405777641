"""The environment of a private Ray cluster, which contacts nothing but the model hub."""

import os
import re
import resource
import secrets
import site
from pathlib import Path

from callgate_deployments.engines.selection import LOCAL_VLLM
from callgate_deployments.local.ports import free_ports
from callgate_deployments.serve.settings import ANY_CLUSTER
from callgate_router.config.schema import Config

# For `--proxy`, which puts Serve's HAProxy in front of the routers.
HAPROXY = {
    "RAY_SERVE_ENABLE_HA_PROXY": "1",
    "RAY_SERVE_HAPROXY_NBTHREAD": "1",
    # Scaling the routers reloads HAProxy, and streams must outlive that.
    "RAY_SERVE_HAPROXY_HARD_STOP_AFTER_S": "86400",
    "SERVE_SOCKET_REUSE_PORT_ENABLED": "1",  # It shares the port that the supervisor holds.
}
# The names are short, since Serve adds a node's id and a socket's path has at most 97 characters.
_HAPROXY_FILES = {
    "RAY_SERVE_HAPROXY_CONFIG_FILE_LOC": "haproxy.cfg",
    "RAY_SERVE_HAPROXY_SERVER_STATE_FILE": "state",
    "RAY_SERVE_HAPROXY_SOCKET_PATH": "admin",
    "RAY_SERVE_HAPROXY_EXPORTER_SOCKET_PATH": "exporter",
    "RAY_SERVE_HAPROXY_METRICS_SOCKET_PATH": "metrics",
}
# These have fixed defaults, on which two clusters on one machine would clash.
_PORT_VARIABLES = (
    "AUTOSCALER_METRIC_PORT",
    "DASHBOARD_METRIC_PORT",
    "RAY_SERVE_HAPROXY_METRICS_PORT",
    "RAY_SERVE_HAPROXY_STATS_PORT",
    "RAY_SERVE_FALLBACK_PROXY_HTTP_PORT",
)
_MAX_CONNECTIONS = 2**15


def private_environment(folder: Path) -> dict[str, str]:
    """The caller's variables, with those that keep Ray on this machine and apart from other Rays.

    `folder` becomes the cluster's home folder.
    """
    _prepare_home(folder)
    return _defaults() | dict(os.environ) | _isolation(folder)


def with_real_home(config: Config) -> Config:
    """Fill in `$HOME` in the models' `env_vars`. Ray would fill in the cluster's temporary home."""

    def fill_in(value: str) -> str:
        return re.sub(r"\$HOME\b|\$\{HOME\}", lambda _: str(Path.home()), value)

    models = []
    for model in config.models:
        env_vars = {name: fill_in(value) for name, value in model.env_vars.items()}
        models.append(model.model_copy(update={"env_vars": env_vars}))
    return config.model_copy(update={"models": tuple(models)})


def _prepare_home(folder: Path) -> None:
    # Without this file, Ray asks cloud metadata addresses where it runs, even with statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    token = folder / ".ray" / "auth_token"
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex(32))


def _defaults() -> dict[str, str]:
    """The variables that the caller's own override."""
    home = Path.home()
    return {
        **ANY_CLUSTER,
        **LOCAL_VLLM,
        # These caches and packages would otherwise move with HOME.
        "XDG_CACHE_HOME": str(home / ".cache"),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "PYTHONUSERBASE": site.getuserbase(),
        "TRITON_HOME": str(home),
        "FLASHINFER_WORKSPACE_BASE": str(home),
        "RAY_SERVE_HAPROXY_MAXCONN": str(_max_connections()),
        "RAY_worker_maximum_startup_concurrency": str(1 + (os.cpu_count() or 1)),
        "RAY_DEDUP_LOGS": "0",  # Ray would take usage records for repeats of one line.
        "PYTHONWARNINGS": "ignore::DeprecationWarning",
        "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
    }


def _isolation(folder: Path) -> dict[str, str]:
    """The variables that override the caller's own."""
    ports = free_ports(len(_PORT_VARIABLES))
    return {
        "HOME": str(folder),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # It keeps the node's address at 127.0.0.1.
        "VLLM_NO_USAGE_STATS": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "RAY_SERVE_HAPROXY_SERVER_STATE_BASE": str(folder),
        **{name: str(folder / file) for name, file in _HAPROXY_FILES.items()},
        **{name: str(port) for name, port in zip(_PORT_VARIABLES, ports, strict=True)},
    }


def _max_connections() -> int:
    """HAProxy does not start unless it may open a little over 2.5 files for each connection."""
    _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(_MAX_CONNECTIONS, max_files // 3) if max_files > 0 else _MAX_CONNECTIONS
