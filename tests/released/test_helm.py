"""A release's Helm values, and what the manifests that it rendered expect of Callgate's code."""

import json
import pkgutil
import subprocess
import sys

import pytest

from callgate_router.config.loading import parse_config
from callgate_router.config.tenants_file import load_access
from tests.helm.chart import needs, render
from tests.helm.pods import needs_namespaces
from tests.released import snapshots
from tests.released.releases import differences, read_json, read_yaml


@pytest.fixture(scope="module")
def summaries(release):
    """What the release rendered, by values file."""
    return read_json(release / "helm" / "rendered.json")


@pytest.fixture(scope="module")
def manifests(release, summaries):
    """What today's chart renders, by values file."""
    return {name: render("--values", release / "helm" / name) for name in summaries}


@needs("helm")
def test_values_render_the_same_objects_and_configuration(summaries, manifests):
    today = {name: snapshots.chart_summary(manifests[name]) for name in summaries}
    assert differences(summaries, today) == []


@needs("helm")
def test_every_value_has_the_same_effect_on_the_objects(release, manifests):
    released = read_yaml(release / "helm" / "settings.yaml")
    today = {name: snapshots.chart_settings(manifests[name]) for name in released}
    assert differences(released, today) == []


def test_the_import_path_builds_an_application_from_the_released_arguments(summaries):
    from ray.serve import Application  # Here, so that only this test waits for Ray to load.

    for summary in summaries.values():
        build = pkgutil.resolve_name(summary["import_path"])
        assert isinstance(build(summary["args"]), Application)


def test_a_router_reads_the_tenants_file_that_the_release_rendered(summaries):
    for summary in summaries.values():
        if tenants_file := summary["tenants_file"]:
            config = parse_config(summary["args"])
            access = load_access(config, json.dumps(tenants_file).encode(), config.served_names)
            names = [tenant["name"] for tenant in tenants_file["tenants"]]
            assert [tenant.name for tenant in access.tenants] == names


@needs_namespaces
def test_the_pre_stop_hook_succeeds_in_a_pod_with_nothing_to_drain(summaries):
    """The hook drains every Ray node under process 1, so it runs in a PID namespace of its own."""
    _python, *arguments = summaries["values/own-resources.yaml"]["pre_stop_hooks"]["routers"]
    command = ["unshare", "--pid", "--fork", "--mount-proc", sys.executable, *arguments]
    hook = subprocess.run(command, capture_output=True, text=True)
    assert (hook.returncode, hook.stderr) == (0, "")
