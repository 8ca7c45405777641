"""The routing benchmark's simulator, on short workloads."""

import pytest

from benchmarks.routing import traces
from benchmarks.routing.simulator import Setup, Simulation
from benchmarks.routing.traces import Turn


def test_a_turn_waits_for_the_prompt_before_it_and_then_hits():
    prompt = Turn(pause_s=0, blocks=list(range(125)), prompt_tokens=64_001, output_tokens=1)
    result = Simulation(Setup(replicas=1), seconds=10, seed=0).run([iter([prompt]), iter([prompt])])
    assert result.turns == 2
    assert result.mean_s == pytest.approx(4.1, abs=0.02)  # At 16,000 tokens a second, in 8 steps.
    assert (result.hit_percent, result.computed_ratio) == (pytest.approx(50, abs=0.01), 1)


@pytest.mark.skipif(not traces.FOLDER.is_dir(), reason="../shared/traces is absent")
def test_four_routers_with_old_news_still_beat_the_hash():
    by_cost, by_hash = (
        Simulation(Setup(rule, routers=4), 200, seed=0).run(traces.conversations("tuning", 200))
        for rule in ("cost", "hash")
    )
    assert by_cost.mean_s < 0.7 * by_hash.mean_s
