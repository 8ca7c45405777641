"""Which saves of the configuration's file count as edits."""

import json
import os
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import pytest

from callgate.cli.serve import read_launch
from callgate_deployments.local import config_file
from callgate_deployments.local.edits import describe_changes, keys_that_need_restart
from callgate_router.config.loading import parse_config
from callgate_router.core.errors import ConfigError

CONFIG = "config.yaml"
AT_FIRST = "models: [{model: a, chat_template: template}]"


@pytest.fixture
def edits_after(tmp_path):
    """A function that gives the edits that some saves cause, on a simulated clock.

    Each save is a file's name and its new text. They come one second apart.
    """
    (tmp_path / "template").write_text("{{ 1 }}")
    (tmp_path / CONFIG).write_text(AT_FIRST)
    launch = read_launch(["--config", str(tmp_path / CONFIG), "--api-key", "key"])

    def follow(*saves):
        due, now, edits = dict(enumerate(saves, 1)), 0, []

        def sleep(seconds):
            nonlocal now
            now += seconds
            for second in [second for second in due if second <= now]:
                name, text = due.pop(second)
                (tmp_path / name).write_text(text)
                os.utime(tmp_path / name, (second, second))
            if now > 10:
                raise TimeoutError

        clock = SimpleNamespace(sleep=sleep)
        with mock.patch.object(config_file, "time", clock), suppress(TimeoutError):
            for edit in launch.config_file.edits(launch.config):
                edits.append(edit)
        return edits

    return follow


def test_an_edit_keeps_the_commands_flags(edits_after):
    [edit] = edits_after((CONFIG, "models: [{model: b}]"))
    assert (edit.model_names, len(edit.api_keys)) == (["b"], 1)


@pytest.mark.parametrize(("saves", "models"), [(1, []), (2, [["a"]])])
def test_a_save_asks_for_another_try_unless_it_changes_only_the_tenants(edits_after, saves, models):
    save = (CONFIG, f"{AT_FIRST}\nadmin_keys: ['sha256:{'0' * 64}']")
    assert [edit.model_names for edit in edits_after(*[save] * saves)] == models


def test_a_half_written_file_removes_no_model(edits_after):
    half = "models:\n- model: b\n"
    [edit] = edits_after((CONFIG, half), (CONFIG, half + "- model: a\n"))
    assert edit.model_names == ["b", "a"]


def test_a_template_that_the_file_names_is_followed_too(edits_after):
    [edit] = edits_after(("template", "{{ 2 }}"))
    assert edit.models[0].chat_template.text == "{{ 2 }}"


def test_a_refused_edit_is_taken_once_the_file_that_it_lacked_is_there(edits_after):
    refusal, edit = edits_after(
        (CONFIG, "models: [{model: a, chat_template: later}]"), ("later", "{{ 3 }}")
    )
    assert (type(refusal), "cannot read later" in str(refusal)) == (ConfigError, True)
    assert edit.models[0].chat_template.text == "{{ 3 }}"


def test_an_edit_is_described_by_its_names_and_keys():
    before = parse_config({"models": [{"model": "a"}, {"model": "b"}]})
    after = parse_config(
        json.loads("""{
            "models": [{"model": "b", "replicas": 2}], "routes": [{"name": "r", "targets": ["b"]}],
            "router": {"replicas": 2, "cors": {"allowed_origins": "*"}},
            "metrics_port": 1, "api_keys": ["key"]
        }""")
    )
    assert describe_changes(before, after) == [
        "the model a is removed",
        "the model b is changed",
        "the route r is added",
        "router.replicas is changed",
    ]
    restart = keys_that_need_restart(before.cluster, after.cluster)
    assert restart == ("router.cors.allowed_origins", "metrics_port")
