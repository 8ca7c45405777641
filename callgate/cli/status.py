"""`callgate status` asks a running cluster for its models, replicas and load, and prints them."""

import argparse
import sys

from callgate.cli.admin_client import AdminClient, add_cluster_arguments, print_json
from callgate.cli.terminal import align_columns
from callgate_router.service.status import ClusterStatus, DeploymentStatus, RouteStatus

SUMMARY = "show a cluster's models, replicas and load"
_HEADING = ("NAME", "STATUS", "REPLICAS", "RUNNING", "WAITING", "KV CACHE", "VERSION")

_Row = tuple[str, ...]


def run(words: list[str]) -> int:
    """Print the cluster's status. Return 1 if something has failed."""
    parser = argparse.ArgumentParser(prog="callgate status", description=f"{SUMMARY.capitalize()}.")
    add_cluster_arguments(parser)
    options = parser.parse_args(words)
    status = AdminClient(options.url, options.key).call("GET", "status", ClusterStatus)
    if options.json:
        print_json(status)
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
        if model.prefill and model.prefill.problem:
            problems.append(f"the prefill replicas of {name} do not start: {model.prefill.problem}")
        for adapter, problem in model.adapters.items():
            if problem:
                problems.append(f"the adapter {adapter} cannot be loaded: {problem}")
    return problems


def _format_status(status: ClusterStatus) -> str:
    """Return a table of the deployments, followed by adapters, routes and any messages."""
    rows: list[_Row] = [_HEADING]
    messages = []
    deployments = [("(routers)", status.routers)]
    for name, model in status.models.items():
        deployments.append((name, model))
        if model.prefill:
            deployments.append((f"{name} (prefill)", model.prefill))
    for name, deployment in deployments:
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
    return "\n".join(align_columns(rows) + ([""] if names else []) + names + messages)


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
