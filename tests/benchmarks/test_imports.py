"""Most benchmarks take too long for CI, so a renamed function could break them unseen."""

import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import benchmarks


@pytest.mark.slow
def test_every_benchmark_can_be_imported():
    names = [each.name for each in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]
    assert "benchmarks.routing.ray_peer" in names
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
