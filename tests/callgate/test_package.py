import os
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import distributions
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.models import SMALL
from tests.support.samples import user, write_script
from tests.support.servers import cluster, text_of

ROOT = Path(__file__).parents[2]


def test_importing_loads_neither_ray_nor_torch():
    code = "import sys, callgate; print({'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_tests_run_on_the_versions_that_the_images_install():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    installed = {
        canonicalize_name(each.name): each.version.removeprefix("v")
        for each in distributions(path=[sysconfig.get_path("purelib")])
    }
    # vLLM's CPU kernels are compiled against an older torch.
    assert {name for name in pins.keys() & installed.keys() if pins[name] != installed[name]} <= {
        "torch"
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = map(
        Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())
    )
    assert [
        each.name for each in wanted if pins[canonicalize_name(each.name)] not in each.specifier
    ] == []


def install_wheel(folder):
    """Build the wheel, install it without its dependencies, and return where it is installed."""
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True)
    [wheel], site = folder.glob("*.whl"), folder / "site"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", site, wheel]
    subprocess.run(install, check=True)
    return site


@pytest.mark.slow
def test_the_wheel_serves_from_any_folder_with_a_key_and_through_serves_proxy(tmp_path):
    site = install_wheel(tmp_path)
    environment = os.environ | {"PYTHONPATH": str(site)}
    packages = "callgate_deployments, callgate_router, callgate_parsers"
    print_packages = [sys.executable, "-c", f"import {packages}; print({packages})"]
    assert subprocess.check_output(print_packages, env=environment, text=True).count(str(site)) == 3

    script = write_script(tmp_path / "script", {"": "Installed."})
    flags = ["--engine", "replay", "--replay", script, "--api-key", "k", "--proxy"]
    command = [site / "bin" / "callgate"]
    with cluster(SMALL, *flags, key="k", env=environment, command=command) as server:
        assert "haproxy" in {process.name() for process in server.descendants()}
        assert server.choice(user("Hi"), model=SMALL)["message"]["content"] == "Installed."
        with server.stream(user("Hi"), model=SMALL) as stream:
            assert text_of(stream.iter_lines()) == "Installed."
