import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.models import SMOLLM
from tests.samples import user, write_script
from tests.servers import cluster

ROOT = Path(__file__).parents[2]


def test_importing_loads_neither_ray_nor_torch():
    code = "import sys, callgate; print({'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_the_wheel_serves_from_any_folder(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    [wheel], site = tmp_path.glob("*.whl"), tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", site, wheel], check=True)
    environment = os.environ | {"PYTHONPATH": str(site)}
    code = "import callgate_deployments as a, callgate_router as b, callgate_parsers as c; print(a, b, c)"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).count(str(site)) == 3
    flags = ["--engine", "replay", "--replay", write_script(tmp_path / "script", {"": "Installed."})]
    with cluster(SMOLLM, *flags, env=environment, command=[site / "bin" / "callgate"]) as server:
        assert server.choice(user("Hi"), model=SMOLLM)["message"]["content"] == "Installed."
