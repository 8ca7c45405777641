"""A short run of the fuzzer in `tests/parsers/fuzz.py`."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.fuzz
@pytest.mark.skipif(not find_spec("atheris"), reason="atheris is not installed")
def test_atheris_finds_no_output_that_raises_or_depends_on_its_chunks(tmp_path):
    runs = int(os.environ.get("CALLGATE_FUZZ_FACTOR", 1)) * 3000
    flags = [
        "-seed=1",
        f"-runs={runs}",
        "-max_len=16",
        "-len_control=0",
        f"-artifact_prefix={tmp_path}/",
    ]
    # The limit is on allocations, since Linux would count pytest's peak memory as the child's.
    flags += ["-rss_limit_mb=0", "-malloc_limit_mb=1024"]
    command = [sys.executable, "-m", "tests.parsers.fuzz", *flags]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    output = result.stdout + result.stderr[-2000:]
    assert result.returncode == 0, output
    assert f"Done {runs} runs" in result.stderr, output
