import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.gpu_check import BARE, CALLGATE, VLLM_SERVE, report
from tests.support.servers import needs_vllm


@pytest.mark.parametrize(
    ("speed", "missed"),
    [(980, []), (972, [VLLM_SERVE]), (960, [BARE, VLLM_SERVE])],
    ids=["met", "one", "both"],
)
def test_a_missed_target_is_reported(speed, missed):
    assert report([{CALLGATE: speed, VLLM_SERVE: 980, BARE: 1000}]) == missed


@needs_vllm
@pytest.mark.slow
@pytest.mark.thorough
def test_it_runs_on_the_cpu_build():
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--streams", "4"]
    output = subprocess.run(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert "The constrained call was right: set_unit(" in output
    assert len(re.findall(r"^\| [^|]+ \| \d+ \(", output, re.MULTILINE)) == 3
