"""These functions describe the public parts of the code that is imported, as plain data.

record.py saves their results for a release, and the tests compare those with today's.
"""

import argparse
import dataclasses
import inspect
import json
import re
from contextlib import closing, suppress
from operator import attrgetter
from pathlib import Path
from unittest import mock

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

import callgate
from callgate.cli import main
from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.engines.selection import engine_class
from callgate_deployments.metrics.engine_metrics import engine_metrics
from callgate_router.config.loading import load_config, parse_config
from callgate_router.config.tenants_file import load_access
from callgate_router.http.app import create_app
from callgate_router.models.catalog import Catalog
from callgate_router.models.model import Model
from callgate_router.models.served_model import FixedModel
from callgate_router.service.router import Router
from tests.support.engines import local_engine

# The methods that the docs tell users to call.
METHODS = (
    "Format.parser",
    "LLM.chat",
    "LLM.chat_each",
    "LLM.close",
    "LLM.complete",
    "Parser.feed",
    "Parser.finish",
)
# Keys of manifests that hold random secrets, code, dashboards, alerts or the tuning of Ray and its
# pods. A later version is free to change these. `chart_summary` covers Serve's configuration.
_NOT_SETTINGS = re.compile(
    r"data|command|groups|RAY_\w+|\w+Probe|securityContext|rayVersion|serveConfigV2"
)


def flags():
    """Return, for each command, its flags and how many values each takes, as argparse's `nargs`."""
    top = _parser_of([])
    [subcommands] = [action for action in top._actions if not action.option_strings]
    found = {"callgate": _flags_of(top)}
    for command in subcommands.choices:
        found[f"callgate {command}"] = _flags_of(_parser_of([command]))
    return found


def _parser_of(words):
    """Return the parser that would print the help of a command."""
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        suppress(SystemExit),
    ):
        main([*words, "--help"])
    return print_help.call_args.args[0]


def _flags_of(parser):
    found = {}
    for action in parser._actions:
        nargs = 1 if action.nargs is None else action.nargs
        positional_names = [action.metavar] if action.metavar else action.choices or [""]
        found |= dict.fromkeys(action.option_strings or positional_names, nargs)
    return found


def routes(model_keys):
    """Return the method and path of each route that a router in a cluster has."""
    config = parse_config({"models": [model_keys]})
    model = Model(config.models[0])
    router = Router(config, Catalog([FixedModel(model, local_engine(model))]))
    cluster_status = mock.AsyncMock()  # Without one, there would be no route for it.
    found = []
    for route in create_app(router, cluster_status).routes:
        path = re.sub(r"\{\w+", "{", route.path)  # A client does not see a parameter's name.
        found += [f"{method} {path}" for method in route.methods]
    return sorted(found)


def python_api():
    """Return the parameters of each export and of `METHODS`. None means there is no signature."""
    names = [*callgate.__all__, *METHODS]
    return {name: _parameters(attrgetter(name)(callgate)) for name in names}


def _parameters(function):
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # A union of types, or an exception with no `__init__`.
        return None
    parameters = []
    for parameter in signature.parameters.values():
        default = parameter.default
        if isinstance(default, frozenset):
            default = sorted(default)  # A set prints in another order in each process.
        written = str(parameter.replace(annotation=parameter.empty, default=default))
        is_keyword_only = parameter.kind is parameter.KEYWORD_ONLY
        parameters.append(f"keyword {written}" if is_keyword_only else written)
    return parameters


def router_metrics(server):
    page = server.http.get("/metrics", headers={"x-api-key": "admin"}).raise_for_status()
    return _metrics_on(page.text)


def replica_metrics(model_keys):
    """Return the metrics of one engine replica."""
    [config] = parse_config({"models": [model_keys]}).models
    with closing(engine_class(config)(Model(config).checkpoint)) as engine:
        registry = engine_metrics(config.name, QueuedEngine(engine, config), engine)
        return _metrics_on(generate_latest(registry).decode())


def _metrics_on(page):
    """Return the type of each metric on a Prometheus page, and the values of each of its labels."""
    metrics = {}
    for family in text_string_to_metric_families(page):
        for sample in family.samples:
            metric = metrics.setdefault(sample.name, {"type": family.type, "labels": {}})
            for label, value in sample.labels.items():
                values = metric["labels"].setdefault(label, [])
                if value not in values:
                    values.append(value)
    return metrics


def parsed_config(folder):
    """Return what callgate.yaml and its tenants file mean, defaults included."""
    config = load_config(folder / "callgate.yaml")
    access = load_access(config, Path(config.tenants_file).read_bytes(), config.served_names)
    parsed = {"config": config.model_dump(warnings=False), "access": access.model_dump()}
    text = json.dumps(parsed, default=dataclasses.asdict)
    return json.loads(text.replace(str(folder.absolute()), "FOLDER"))


def chart_summary(manifests):
    """Return the chart's objects, and all that its manifests pass to Callgate's code."""
    hooks = {}
    for group in manifests.groups:
        if "lifecycle" in manifests.container(group):
            hooks[group] = manifests.container(group)["lifecycle"]["preStop"]["exec"]["command"]
    tenants_file = None
    if "callgate-tenants" in manifests.of_kind("Secret"):
        tenants_file = YAML(typ="safe").load(manifests.secret("callgate-tenants", "tenants.yaml"))
        for tenant in tenants_file["tenants"]:
            if tenant["name"] == "helm-test":
                del tenant["keys"]  # The chart makes a random one.
    return {
        "objects": {
            _kind_and_name(manifest): manifest["apiVersion"] for manifest in manifests.objects
        },
        "import_path": manifests.applications["callgate"]["import_path"],
        "args": manifests.args,
        "pre_stop_hooks": hooks,
        "tenants_file": tenants_file,
    }


def _kind_and_name(manifest):
    return f"{manifest['kind']}/{manifest['metadata']['name']}"


def chart_settings(manifests):
    """Return the labels, annotations and spec of each object, which is where the values end up."""
    return _settings_in({_kind_and_name(manifest): manifest for manifest in manifests.objects})


def _settings_in(part):
    """Leave out `_NOT_SETTINGS`. Index lists by name, so that an entry may be added or moved."""
    if isinstance(part, list):
        names = [
            isinstance(item, dict) and item.get("name", item.get("groupName")) for item in part
        ]
        if not names or not all(names):
            return [_settings_in(item) for item in part]
        part = dict(zip(names, part, strict=True))
    if isinstance(part, dict):
        keys = [key for key in part if not _NOT_SETTINGS.fullmatch(key)]
        return {key: _settings_in(part[key]) for key in keys}
    return part
