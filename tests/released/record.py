"""`python -m tests.released.record FOLDER` records the fixtures of the code that is checked out.

FOLDER must have the inputs that README.md lists.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from ruamel.yaml import YAML

import callgate
from callgate_router.config.access import AccessConfig
from callgate_router.config.schema import Config
from helm.generate.files import CHART
from tests.helm.chart import EXAMPLES, render
from tests.released import snapshots
from tests.released.releases import read_json, read_yaml
from tests.released.scenario import Scenario
from tests.released.valkey_dump import dump_keys
from tests.support.samples import write_script
from tests.support.servers import wait_for
from tests.support.tenants import records, valkey


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def record_server(release, scenario):
    """Save what a router writes to its usage log, to Valkey and on its page of metrics."""
    folder = release / "server"
    with valkey() as store, scenario.serve(store) as server:
        responses = scenario.send_requests(server)
        metrics = {"router": snapshots.router_metrics(server)}
        with scenario.open_stream(server):
            write_json(folder / "valkey.json", dump_keys(store))
        records(scenario.usage_log, len(responses) + 1)
        shutil.copyfile(scenario.usage_log, folder / "usage.jsonl")
        stored = responses[0].json()
        write_json(folder / "response.json", stored)
        (folder / "continued_prompt.txt").write_text(scenario.continue_from(server, stored))
    metrics["engine"] = snapshots.replica_metrics(scenario.model)
    write_json(folder / "metrics.json", metrics)


def record_batches(release, scratch):
    """Run the batch one request at a time, and kill it in the request that has `#endless`."""
    source = release / "batch" / "in.jsonl"
    answered = source.read_text().partition("#endless")[0].count("\n")
    script = write_script(scratch / "batch-script", {"#endless": "word " * 5000, "": "Hello."})
    for name, flags in read_json(release / "batch" / "runs.json").items():
        output = scratch / name
        output.touch()
        command = [sys.executable, "-m", "callgate", "batch", source, "-o", output, *flags]
        command += ["--engine", "replay", "--replay", script, "--max-running-requests", "1"]
        with subprocess.Popen(command, cwd=scratch) as batch:
            try:
                wait_for(lambda path=output: path.read_text().count("\n") == answered)
            finally:
                batch.kill()
        shutil.copyfile(output, release / "batch" / name)


def record_config(release):
    folder = release / "config"
    check_every_key_is_used(Config.model_json_schema(), [folder / "callgate.yaml"])
    check_every_key_is_used(AccessConfig.model_json_schema(), [folder / "tenants.yaml"])
    write_json(folder / "parsed.json", snapshots.parsed_config(folder))


def record_chart(release):
    folder = release / "helm"
    values_files = sorted(folder.glob("values/*.yaml"))
    check_every_key_is_used(read_json(CHART / "values.schema.json"), values_files)
    (folder / "examples").mkdir(exist_ok=True)
    examples = [Path(shutil.copy(example, folder / "examples")) for example in EXAMPLES]
    with tarfile.open(folder / "chart.tgz", "w:gz") as archive:
        archive.add(CHART, arcname=CHART.name)
    summaries = {}
    settings = {}
    for path in [*values_files, *examples]:
        name = str(path.relative_to(folder))
        manifests = render("--values", path)
        summaries[name] = snapshots.chart_summary(manifests)
        if path in values_files:
            settings[name] = snapshots.chart_settings(manifests)
    write_json(folder / "rendered.json", summaries)
    yaml = YAML(typ="safe")
    yaml.width = 1000  # Folded lines would end in spaces.
    yaml.dump(settings, folder / "settings.yaml")


def check_every_key_is_used(schema, yaml_files):
    """Exit if the JSON Schema has a key that none of the files uses."""
    unused = set(schema_keys(schema, schema["$defs"]))
    for path in yaml_files:
        unused -= set(document_keys(read_yaml(path)))
    if unused:
        names = ", ".join(path.name for path in yaml_files)
        raise SystemExit(f"Add these keys to {names}: {', '.join(sorted(unused))}")


def schema_keys(schema, definitions, prefix=""):
    """Yield the dotted path of each key that a JSON Schema declares."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for alternative in schema.get("anyOf", ()):
        yield from schema_keys(alternative, definitions, prefix)
    if "items" in schema:
        yield from schema_keys(schema["items"], definitions, prefix)
    for key, value_schema in schema.get("properties", {}).items():
        yield prefix + key
        yield from schema_keys(value_schema, definitions, f"{prefix}{key}.")


def document_keys(document, prefix=""):
    """Yield the dotted path of each key in a document, with underscores for dashes."""
    if isinstance(document, list):
        for item in document:
            yield from document_keys(item, prefix)
    elif isinstance(document, dict):
        for key, value in document.items():
            path = prefix + key.replace("-", "_")
            yield path
            yield from document_keys(value, f"{path}.")


def record_interface(release, scenario):
    interface = {
        "flags": snapshots.flags(),
        "routes": snapshots.routes(scenario.model),
        "python_api": snapshots.python_api(),
        "formats": list(callgate.format_names()),
    }
    write_json(release / "interface.json", interface)


def main(folder):
    release = Path(folder).absolute()
    if (release / "interface.json").exists():
        raise SystemExit(f"{folder} has been recorded already, and fixtures are never changed.")
    with tempfile.TemporaryDirectory() as scratch:
        scenario = Scenario(release, Path(scratch))
        record_config(release)
        record_chart(release)
        record_server(release, scenario)
        record_batches(release, Path(scratch))
        record_interface(release, scenario)  # Last, since its file marks the folder as complete.


if __name__ == "__main__":
    main(*sys.argv[1:])
