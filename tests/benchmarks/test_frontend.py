import subprocess
import sys

import pytest

from benchmarks.frontend.compare import Turn, net_costs
from benchmarks.meters import cpu_seconds
from benchmarks.tables import median_and_interval
from benchmarks.text import prose


def test_a_servers_idle_work_is_measured_in_the_others_turns_and_subtracted():
    turns = [
        Turn("a", seconds=2, divisor=10, counts={"a": 106, "b": 0}),
        Turn("b", seconds=4, divisor=10, counts={"a": 12, "b": 50}),
        Turn("a", seconds=3, divisor=20, counts={"a": 109, "b": 0}),
    ]
    assert (net_costs("a", turns), net_costs("b", turns)) == ([10, 5], [5])


def test_the_interval_of_a_median_ignores_an_outlier():
    assert median_and_interval([1, 2, 2, 2, 2, 2, 2, 2, 90], digits=0) == "2 (2 to 2)"


def test_the_cpu_of_descendants_counts():
    work = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"
    shell = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, work]
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        seconds = cpu_seconds([parent.pid])
        parent.communicate(b"\n")
    assert seconds == pytest.approx(0.3, abs=0.1)


def test_the_text_is_varied_and_repeatable():
    assert prose(1, 5000) == prose(1, 5000) != prose(2, 5000)
    assert len(set(prose(1, 5000).split())) > 1000
