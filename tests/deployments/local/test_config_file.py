"""Which saves of the configuration's file count as edits."""

import json
import queue
import threading
import time

import pytest

from callgate.cli.serve import read_launch
from callgate_deployments.local.edits import describe_changes, keys_that_need_restart
from callgate_router.config.loading import parse_config
from callgate_router.core.errors import ConfigError


@pytest.fixture
def followed(tmp_path):
    """The file, and a function that waits for its next edit."""
    (tmp_path / "template").write_text("{{ 1 }}")
    file = tmp_path / "config.yaml"
    file.write_text("models: [{model: a, chat_template: template}]")
    launch = read_launch(["--config", str(file), "--api-key", "key"])
    edits = queue.Queue()

    def follow():
        for edit in launch.config_file.edits(launch.config):
            edits.put(edit)

    threading.Thread(target=follow, daemon=True).start()
    with pytest.raises(queue.Empty):
        edits.get(timeout=0.6)
    return file, lambda timeout=10: edits.get(timeout=timeout)


def test_an_edit_keeps_the_commands_flags(followed):
    file, next_edit = followed
    file.with_name("next").write_text("models: [{model: b}]")
    file.with_name("next").replace(file)
    edit = next_edit()
    assert (edit.model_names, len(edit.api_keys)) == (["b"], 1)


def test_a_save_asks_for_another_try_unless_it_changes_only_the_tenants(followed):
    file, next_edit = followed
    file.write_text(file.read_text() + f"\nadmin_keys: ['sha256:{'0' * 64}']")
    with pytest.raises(queue.Empty):
        next_edit(timeout=1)
    file.write_text(file.read_text())
    assert next_edit().model_names == ["a"]


def test_a_half_written_file_removes_no_model(followed):
    file, next_edit = followed
    with file.open("w") as writing:
        print("models:\n- model: b", file=writing, flush=True)
        time.sleep(1)
        print("- model: a", file=writing)
    assert next_edit().model_names == ["b", "a"]


def test_a_template_that_the_file_names_is_followed_too(followed):
    file, next_edit = followed
    file.with_name("template").write_text("{{ 2 }}")
    assert next_edit().models[0].chat_template.text == "{{ 2 }}"


def test_a_refused_edit_is_taken_once_the_file_that_it_lacked_is_there(followed):
    file, next_edit = followed
    file.write_text("models: [{model: a, chat_template: later}]")
    refusal = next_edit()
    assert (type(refusal), "cannot read later" in str(refusal)) == (ConfigError, True)
    file.with_name("next").write_text("{{ 3 }}")
    file.with_name("next").replace(file.with_name("later"))
    assert next_edit().models[0].chat_template.text == "{{ 3 }}"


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
