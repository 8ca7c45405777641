"""What the console shows while a private cluster starts, up to its first request."""

import json
import shlex
import time
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException

from ray import serve

from callgate_deployments.local.deployer import Deployer
from callgate_deployments.local.supervisor import Launch
from callgate_deployments.serve.names import ROUTER, ROUTERS_APPLICATION
from callgate_deployments.serve.status_messages import startup_failure
from callgate_router.core.request import Task
from callgate_router.models.checkpoint import Checkpoint

_PROGRESS_EVERY_S = 5
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_EXAMPLE_FUNCTION = {
    "name": "get_weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}
_QUESTION = "What is the weather in Paris?"
# For each task, the path and the fields of a request to try.
_EXAMPLES: dict[Task, tuple[str, dict[str, object]]] = {
    "generate": (
        "chat/completions",
        {
            "messages": [{"role": "user", "content": _QUESTION}],
            "tools": [{"type": "function", "function": _EXAMPLE_FUNCTION}],
            "temperature": 0,
        },
    ),
    "embed": ("embeddings", {"input": _QUESTION}),
    "score": ("rerank", {"query": _QUESTION, "documents": ["Cats sleep.", "It rains in Paris."]}),
}


def wait_until_healthy(launch: Launch, deployer: Deployer, step: Callable[[], None]) -> str | None:
    """Take steps and print progress until the server answers. If it cannot, return the reason."""
    deployed = [model.deployed for model in deployer.models.values() if model.deployed]
    print("Loading " + ", ".join(f"{model.name} ({model.engine} engine)" for model in deployed))
    started_at = reported_at = time.monotonic()
    while True:
        step()
        models = deployer.models.values()
        if all(model.error and not model.deployed for model in models):
            causes = [f"{model.wanted.name}: {model.entry.problem}" for model in models]
            return "\n".join(["the models did not load.", *causes])
        routers = serve.status().applications[ROUTERS_APPLICATION]
        if failure := startup_failure(routers, ROUTER):
            return f"the routers did not start.\n{failure}"
        if launch.config.router.tls:
            # This process has no certificate for a server that demands one.
            needed = [model for model in models if model.deployed and model.deployed.replicas.min]
            is_healthy = routers.status == "RUNNING" and all(each.has_started for each in needed)
        else:
            is_healthy = _answers_health_check(_reachable_host(launch), launch.port)
        if is_healthy:
            return None
        if time.monotonic() - reported_at >= _PROGRESS_EVERY_S:
            reported_at = time.monotonic()
            print(f"Still loading, {reported_at - started_at:.0f} s")


def ready_message(launch: Launch, deployer: Deployer) -> str:
    """The server's address, and a request with which to try it."""
    scheme = "https" if launch.config.router.tls else "http"
    host = _reachable_host(launch)
    address = f"[{host}]:{launch.port}" if ":" in host else f"{host}:{launch.port}"
    url = f"{scheme}://{address}/v1"
    config = next(model.deployed for model in deployer.models.values() if model.deployed)
    path, fields = _EXAMPLES[Checkpoint(config).task]
    request = {"model": config.name} | fields
    headers = "-H 'Content-Type: application/json'"
    if deployer.tenants.requires_key:
        headers += ' -H "Authorization: Bearer $API_KEY"'
    command = f"curl {url}/{path} {headers} -d {shlex.quote(json.dumps(request))}"
    return f"\nCallgate is serving at {url}\nPress Ctrl-C to stop. To try it:\n\n{command}\n"


def _reachable_host(launch: Launch) -> str:
    return _LOOPBACK_OF.get(launch.host, launch.host)


def _answers_health_check(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()
