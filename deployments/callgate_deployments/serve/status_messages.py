"""Reading what `serve.status()` says about one application, and a deployment in it.

An application lists no deployments while it is being built, or after that has failed.
"""

import re
from typing import Any

_FRAME = re.compile(r"\n  File .*(?:\n    .*)*\n")


def is_healthy(application: Any, name: str) -> bool:
    deployment = application.deployments.get(name)
    return bool(deployment) and deployment.status == "HEALTHY"


def has_given_up(application: Any, name: str) -> bool:
    """Whether the deployment never started in its present version, and Serve no longer tries."""
    return bool(application.deployments.get(name, application).status == "DEPLOY_FAILED")


def startup_failure(application: Any, name: str) -> str | None:
    """Why the deployment's replicas do not start, or None if nothing shows that they do not."""
    deployment = application.deployments.get(name)
    fails_now = deployment and deployment.status_trigger == "REPLICA_STARTUP_FAILED"
    if fails_now or has_given_up(application, name):
        return without_traceback((deployment or application).message)
    return None


def without_traceback(message: str) -> str:
    """The message's first line and its last exception, without Serve's dozens of frames."""
    opening, *after_frames = _FRAME.split(message)
    if not after_frames:
        return message
    first_line = opening.partition("\n")[0]
    return f"{first_line}\n{after_frames[-1].strip()}"
