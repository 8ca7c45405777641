"""Most benchmarks take too long for CI, so a renamed function could break them unseen."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import needs_vllm

ROOT = Path(__file__).parents[2]


@needs_vllm
@pytest.mark.slow
def test_every_benchmark_can_be_imported():
    files = [path.relative_to(ROOT) for path in ROOT.glob("benchmarks/**/*.py")]
    names = [".".join(file.with_suffix("").parts) for file in files]
    assert "benchmarks.routing.ray_peer" in names
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
