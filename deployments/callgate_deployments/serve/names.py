"""The names of the applications and the deployments. The chart derives the same ones."""

import hashlib
import re
from typing import NamedTuple

ROUTERS_APPLICATION = "callgate"
ROUTER = "router"
CATALOG = "catalog"


class DeploymentAddress(NamedTuple):
    """Where a deployment is in Serve."""

    application: str
    name: str


def application_name(model: str) -> str:
    """The name of the application that has only this model."""
    return f"model-{_plain(model)}"


def deployment_name(model: str) -> str:
    return f"engine-{_plain(model)}"


def prefill_name(model: str) -> str:
    return f"prefill-{_plain(model)}"


def _plain(model: str) -> str:
    """Serve puts names into the names of files."""
    plain = re.sub(r"[^\w.-]", "-", model, flags=re.ASCII)[-64:]
    if plain == model:
        return plain
    # Two models' names may differ only in what was replaced or cut.
    digest = hashlib.sha256(model.encode()).hexdigest()[:6]
    return f"{plain}-{digest}"
