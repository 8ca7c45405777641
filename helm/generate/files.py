"""Each generated file, with the text that it should have."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from callgate_deployments.settings import ANY_CLUSTER
from helm.generate.dashboards import dashboards
from helm.generate.schema import values_schema

ROOT = Path(__file__).parents[2]
CHART, MANIFESTS = ROOT / "helm" / "callgate", ROOT / "k8s"
_NOTICE = "# Generated from the chart and values.yaml by `make generated`.\n"


def generated() -> Iterator[tuple[Path, str]]:
    """The manifests come last, since they are rendered from the others."""
    yield CHART / "values.schema.json", _json(values_schema())
    yield CHART / "files" / "environment.json", _json(ANY_CLUSTER)
    for name, dashboard in dashboards():
        yield CHART / "dashboards" / f"{name}.json", _json(dashboard)
    command = ["helm", "template", "callgate", CHART, "-n", "callgate", "--skip-tests", "-f", MANIFESTS / "values.yaml"]
    documents = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split("---\n")[1:]
    for name, wanted in (("callgate", False), ("monitoring", True)):
        own = (f"---\n{each.strip()}\n" for each in documents if ("templates/monitoring.yaml" in each) == wanted)
        yield MANIFESTS / f"{name}.yaml", _NOTICE + "".join(own)


def _json(value: object) -> str:
    return json.dumps(value, indent=1) + "\n"
