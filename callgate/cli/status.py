"""`callgate status` asks a running cluster for its models, replicas and load, and prints them."""

import argparse
import os
import sys
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import msgspec

from callgate_router.service.status import ClusterStatus, DeploymentStatus, RouteStatus

SUMMARY = "show a cluster's models, replicas and load"
_HEADING = ("NAME", "STATUS", "REPLICAS", "RUNNING", "WAITING", "KV CACHE", "VERSION")
_TIMEOUT_S = 30

_Row = tuple[str, ...]


def run(words: list[str]) -> int:
    """Print the cluster's status. Return 1 if it cannot be fetched, or something has failed."""
    options = _parser().parse_args(words)
    url = _status_url(options.url)
    try:
        status = _fetch_status(url, options.key)
    except (OSError, ValueError, HTTPException) as error:
        print(f"callgate: {url}: {_describe_failure(error)}", file=sys.stderr)
        return 1
    if options.json:
        print(msgspec.json.encode(status).decode())
    else:
        print(_format_status(status))
    if status.needs_restart:
        keys = ", ".join(status.needs_restart)
        print(f"callgate: these keys change only at a restart: {keys}", file=sys.stderr)
    problems = _problems(status)
    for problem in problems:
        print(f"callgate: {problem}", file=sys.stderr)
    return 1 if problems else 0


def _problems(status: ClusterStatus) -> list[str]:
    problems = [f"an edit is refused: {status.refused_edit}"] if status.refused_edit else []
    for name, model in status.models.items():
        if model.problem:
            problems.append(f"{name} is not served as it is configured: {model.problem}")
        for adapter, problem in model.adapters.items():
            if problem:
                problems.append(f"the adapter {adapter} cannot be loaded: {problem}")
    return problems


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="callgate status", description=f"{SUMMARY.capitalize()}.")
    parser.add_argument(
        "url",
        nargs="?",
        default="http://127.0.0.1:8000",
        metavar="URL",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--key",
        default=os.environ.get("CALLGATE_ADMIN_KEY", ""),
        help="default: $CALLGATE_ADMIN_KEY",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, for scripts")
    return parser


def _status_url(server: str) -> str:
    """Return the URL of the status route. `server` may be HOST:PORT, or a base URL with `/v1`."""
    if "://" not in server:
        server = f"http://{server}"
    return server.rstrip("/").removesuffix("/v1") + "/admin/status"


def _fetch_status(url: str, admin_key: str) -> ClusterStatus:
    request = Request(url, headers={"x-api-key": admin_key.strip()})
    with urlopen(request, timeout=_TIMEOUT_S) as response:
        return msgspec.json.decode(response.read(), type=ClusterStatus)


def _describe_failure(error: Exception) -> str:
    key_refused = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    if isinstance(error, HTTPError) and error.code in key_refused:
        return "give an admin key with --key"
    return str(error)


def _format_status(status: ClusterStatus) -> str:
    """Return a table of the deployments, followed by adapters, routes and any messages."""
    rows: list[_Row] = [_HEADING]
    messages = []
    for name, deployment in [("(routers)", status.routers), *status.models.items()]:
        rows += _deployment_rows(name, deployment)
        if deployment.message and deployment.message != deployment.problem:
            messages.append(f"\n{name}: {deployment.message}")
    routes = [_describe_route(name, route) for name, route in status.routes.items()]
    adapters = [
        f"Adapters of {name}: {', '.join(model.adapters)}"
        for name, model in status.models.items()
        if model.adapters
    ]
    names = adapters + routes
    return "\n".join(_align_columns(rows) + ([""] if names else []) + names + messages)


def _describe_route(name: str, route: RouteStatus) -> str:
    total = sum(route.weights.values())
    shares = [f"{100 * weight / total:.3g}% to {model}" for model, weight in route.weights.items()]
    fallbacks = f"; falls back on {', '.join(route.fallbacks)}" if route.fallbacks else ""
    return f"Route {name}: {', '.join(shares)}{fallbacks}"


def _deployment_rows(name: str, deployment: DeploymentStatus) -> list[_Row]:
    """Return a row for the deployment, and an indented row for the load of each replica."""
    states = ", ".join(f"{count} {state.lower()}" for state, count in deployment.states.items())
    version = deployment.version or ""
    rows: list[_Row] = [(name, deployment.status.lower(), states or "0", "", "", "", version)]
    for load in deployment.loads:
        figures = (str(load.running), str(load.waiting), f"{load.kv_cache_usage:.0%}")
        # A replica's version is news only while it differs from the model's.
        own_version = "" if load.version == version else load.version
        rows.append((f"  {load.name}", "", "", *figures, own_version))
    return rows


def _align_columns(rows: list[_Row]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
