"""This module lists the generated files, each with the text that it should have."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from callgate_deployments.serve.settings import ANY_CLUSTER
from callgate_router.config.model import ROUTER_KEYS
from callgate_router.config.vllm_flags import REFUSED
from helm.generate.dashboards import dashboards
from helm.generate.schema import values_schema

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm" / "callgate"
MANIFESTS = ROOT / "k8s"
_NOTICE = "# Generated from the chart and values.yaml by `make generated`.\n"
_DOCUMENT_START = "---\n"


def generated() -> Iterator[tuple[Path, str]]:
    """Yield the path and the text of each generated file.

    The manifests in k8s/ come last, since Helm renders them from the chart's files on disk. A
    caller that writes each file as it is yielded thus gets manifests that are up to date.
    """
    refusals = {name: refusal._asdict() for name, refusal in REFUSED.items()}
    yield CHART / "values.schema.json", _json(values_schema())
    yield CHART / "files" / "environment.json", _json(ANY_CLUSTER)
    yield CHART / "files" / "refused.json", _json(refusals)
    yield CHART / "files" / "router-keys.json", _json(ROUTER_KEYS)
    for name, dashboard in dashboards():
        yield CHART / "dashboards" / f"{name}.json", _json(dashboard)

    # Monitoring has a file of its own, since it needs the Prometheus Operator's resource types.
    serving = []
    monitoring = []
    for document in _render_chart():
        if "templates/monitoring.yaml" in document:  # Helm names the source in a comment.
            monitoring.append(document)
        else:
            serving.append(document)
    yield MANIFESTS / "callgate.yaml", _manifest(serving)
    yield MANIFESTS / "monitoring.yaml", _manifest(monitoring)


def _render_chart() -> list[str]:
    """Return the YAML documents that Helm renders for k8s/values.yaml."""
    command = ["helm", "template", "callgate", CHART, "--namespace", "callgate", "--skip-tests"]
    command += ["--values", MANIFESTS / "values.yaml"]
    output = subprocess.check_output(command, text=True)
    return output.split(_DOCUMENT_START)[1:]


def _manifest(documents: list[str]) -> str:
    return _NOTICE + "".join(f"{_DOCUMENT_START}{document.strip()}\n" for document in documents)


def _json(value: object) -> str:
    return json.dumps(value, indent=1) + "\n"
