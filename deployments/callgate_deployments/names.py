"""The names of the deployments."""

import hashlib
import re

ROUTER = "router"


def deployment_name(model: str) -> str:
    """Serve puts the name into file names and ids, so it has only plain characters."""
    plain = re.sub(r"[^\w.-]", "-", model, flags=re.ASCII)[-64:]
    return f"engine-{plain}" if plain == model else f"engine-{plain}-{hashlib.sha256(model.encode()).hexdigest()[:6]}"
