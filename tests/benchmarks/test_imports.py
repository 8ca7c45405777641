"""Most benchmarks take too long for CI, so a renamed function could break them unseen."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import needs_vllm

ROOT = Path(__file__).parents[2]
OWN_PACKAGES = ("callgate", "benchmarks", "tests")


@needs_vllm
@pytest.mark.slow
def test_all_that_benchmarks_import_from_the_project_exists():
    statements = [
        ast.unparse(node)
        for file in sorted(ROOT.glob("benchmarks/**/*.py"))
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith(OWN_PACKAGES)
    ]
    assert len(statements) > 100
    command = [sys.executable, "-c", "\n".join(statements)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
