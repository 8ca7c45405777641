from collections import Counter

import pytest

from callgate_router.routing.balancing import choose_by_hash

CONVERSATIONS = [str(number).encode() for number in range(400)]


def homes(loads):
    return [choose_by_hash(loads, conversation, 64, 70) for conversation in CONVERSATIONS]


def test_conversations_spread_evenly_and_keep_their_replica():
    idle = homes(dict.fromkeys("abcd", 0))
    assert all(80 <= count <= 120 for count in Counter(idle).values())
    assert homes({"d": 30, "c": 22, "b": 25, "a": 35}) == idle


@pytest.mark.parametrize(
    "loads",
    [
        {"a": 0, "b": 0, "c": 0},
        {"a": 2, "b": 2, "c": 2, "d": 30},
        {"a": 60, "b": 60, "c": 60, "d": 64},
        {"a": 66, "b": 66, "c": 66, "d": 70},
    ],
    ids=["gone", "far above the others", "full", "no place to wait"],
)
def test_only_the_conversations_of_an_overloaded_replica_move(loads):
    moves = {
        (old, new)
        for old, new in zip(homes(dict.fromkeys("abcd", 0)), homes(loads), strict=True)
        if old != new
    }
    assert moves == {("d", "a"), ("d", "b"), ("d", "c")}


def test_a_prompt_with_no_affinity_goes_to_the_idlest():
    assert choose_by_hash({"a": 3, "b": 1, "c": 2}, b"", 64, 70) == "b"


def test_a_replica_that_has_the_adapter_comes_first_until_it_is_overloaded():
    def chosen(load):
        loads = {"a": 0, "b": 0, "c": load}
        return {choose_by_hash(loads, key, 64, 70, {"c"}) for key in [b"", *CONVERSATIONS]}

    assert (chosen(5), chosen(64)) == ({"c"}, {"a", "b"})
