"""A batch that a release began, and that was killed halfway."""

import json
import shutil

import pytest

from callgate.cli import main
from tests.released.releases import read_json
from tests.support.samples import write_script


@pytest.mark.parametrize("name", ["default-revision.jsonl", "named-revision.jsonl"])
def test_a_half_finished_batch_keeps_its_answers_and_runs_the_rest(release, name, tmp_path):
    folder = release / "batch"
    output = shutil.copyfile(folder / name, tmp_path / name)
    script = write_script(tmp_path / "script", {"": "Resumed."})
    words = ["batch", str(folder / "in.jsonl"), "-o", str(output)]
    words += ["--engine", "replay", "--replay", script, *read_json(folder / "runs.json")[name]]

    assert main(words) == 0

    released = (folder / name).read_text().splitlines()
    lines = output.read_text().splitlines()
    assert lines[: len(released)] == released
    added = []
    for result in map(json.loads, lines[len(released) :]):
        [choice] = result["response"]["body"]["choices"]
        added.append((result["custom_id"], choice["message"]["content"]))
    assert sorted(added) == [("running", "Resumed."), ("waiting", "Resumed.")]
