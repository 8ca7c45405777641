"""How conversations are shared among a route's targets."""

from collections import Counter

import pytest

from callgate_router.routing.weighted import choose_by_weight

KEYS = [str(number).encode() for number in range(5000)]


def choices(**weights):
    return [choose_by_weight(weights, key) for key in KEYS]


def test_shares_follow_the_weights():
    counts = Counter(choices(a=70, b=20, c=10, never=0))
    shares = {name: count / len(KEYS) for name, count in counts.items()}
    assert shares == pytest.approx({"a": 0.7, "b": 0.2, "c": 0.1}, abs=0.02)


@pytest.mark.parametrize(
    ("before", "after", "share"),
    [
        ({"a": 90, "new": 10}, {"a": 75, "new": 25}, 0.15),
        ({"a": 1, "b": 1}, {"a": 1, "b": 1, "new": 2}, 0.5),
        ({"a": 45, "b": 45, "new": 10}, {"a": 40, "b": 40, "new": 20}, 0.1),
    ],
)
def test_raising_a_weight_moves_only_its_share_and_only_to_that_target(before, after, share):
    pairs = zip(choices(**before), choices(**after), strict=True)
    moved_to = [new for old, new in pairs if old != new]
    assert set(moved_to) == {"new"}
    assert len(moved_to) / len(KEYS) == pytest.approx(share, abs=0.02)


def test_the_order_of_the_targets_does_not_matter():
    assert choices(a=1, b=2) == choices(b=2, a=1)
