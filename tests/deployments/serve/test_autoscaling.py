"""How many replicas the policy wants, for what the replicas report."""

from types import SimpleNamespace

import pytest

from callgate_deployments.serve import autoscaling


@pytest.mark.parametrize(
    ("targets", "reported", "wanted"),
    [
        ({}, {"open_requests": 50}, 1),
        ({}, {"open_requests": 8, "queued_tokens": 65_536}, 4),
        ({}, {"open_requests": 0.5, "queued_tokens": 500_000}, 1),
        ({}, {"open_requests": 8, "cache_fill": 0.9}, 3),
        ({}, {"open_requests": 0, "cache_fill": 0.9}, 0),
        ({"target_first_token_s": 2}, {"open_requests": 8, "first_token_s": 5}, 5),
        ({"target_first_token_s": 2}, {"open_requests": 50, "queued_tokens": 65_536}, 1),
    ],
)
def test_the_target_that_asks_for_the_most_wins(monkeypatch, targets, reported, wanted):
    """Each of two replicas reports the same."""
    monkeypatch.setattr(autoscaling, "stop_lowest_first", lambda *_: None)
    context = SimpleNamespace(
        deployment_id="id",
        current_num_replicas=2,
        config=SimpleNamespace(get_target_ongoing_requests=lambda: 100),
        aggregated_metrics={name: {"a": value, "b": value} for name, value in reported.items()},
    )
    assert autoscaling.EnginePolicy(**targets)(context)[0] == pytest.approx(wanted)
