"""The rule that routes by cost, and the hashes that it goes by."""

import pytest

from callgate_router.core.engine import Adapter
from callgate_router.core.ids import pack_ids
from callgate_router.core.images import Image, PlacedImage
from callgate_router.routing.balancing import choose_by_cost, choose_by_hash
from callgate_router.routing.prefixes import prefixes_of
from callgate_router.routing.replica_view import News, ReplicaView, Tier, TokenLoad
from tests.support.prompts import generation_of, random_ids

IDS = random_ids(0, 10_240)
TURN = generation_of(IDS, affinity=b"opening", session=b"session")


def view(tokens=0, tier=Tier.DEVICE, also=(), **load):
    """A replica that holds so many tokens of `IDS`."""
    held = [*prefixes_of(pack_ids(IDS[:tokens]), None), *also]
    made = ReplicaView(cache_tokens=100_000)
    made.update(News(TokenLoad(**load), dict.fromkeys(held, tier)))
    return made


def choices(better, worse, loads=(0, 0), generation=TURN):
    """Whether `better` is chosen, under each of the two names, so that the hash cannot decide."""
    return [
        choose_by_cost(
            generation, {a: better, b: worse}, dict(zip((a, b), loads, strict=True)), 8, 99
        )
        == a
        for a, b in ("xy", "yx")
    ]


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        pytest.param(view(8192), view(4096), id="the longer prefix"),
        pytest.param(view(), view(queued=5000), id="the shorter queue"),
        pytest.param(view(8192, queued=5000), view(), id="a hit is worth a wait"),
        pytest.param(view(), view(8192, queued=20_000), id="but not any wait"),
        pytest.param(view(8192), view(8192, Tier.HOST), id="the device before the host"),
        pytest.param(view(8192, Tier.HOST), view(4096), id="the host before computing"),
        pytest.param(view(), view(2048, live=50_000), id="room before a shared system prompt"),
        pytest.param(view(also=[b"opening"]), view(), id="where the conversation is live"),
        pytest.param(view(), view(also=[b"opening"], live=9000), id="but many may open alike"),
        pytest.param(view(also=[b"session"], live=2000), view(), id="the client's session id"),
        pytest.param(view(), view(also=[b"session"], live=90_000), id="which is only a hint"),
        pytest.param(view(8192), view(also=[b"session"]), id="and counts less than a long hit"),
    ],
)
def test_the_cheaper_replica_is_chosen(better, worse):
    assert choices(better, worse) == [True, True]


def test_a_replica_with_a_free_slot_comes_before_any_hit():
    assert choices(view(), view(10_240), loads=(7, 8)) == [True, True]


def test_with_no_information_the_hash_decides():
    loads = dict.fromkeys("abcdefgh", 0)
    views = {name: ReplicaView(cache_tokens=0) for name in loads}
    for number in range(50):
        generation = generation_of(IDS[:2000], affinity=b"%d" % number)
        expected = choose_by_hash(loads, generation.affinity, 8, 99)
        assert choose_by_cost(generation, views, loads, 8, 99) == expected


def test_a_burst_is_spread_before_any_replica_has_answered_but_equal_prompts_stay_together():
    views = {name: view() for name in "abcd"}

    def send(seed):
        generation = generation_of(random_ids(seed, 4096), affinity=b"same")
        name = choose_by_cost(generation, views, dict.fromkeys(views, 0), 8, 99)
        views[name].note_sent(generation)
        return name

    first = [send(seed) for seed in range(4)]
    assert sorted(first) == list("abcd")
    assert [send(seed) for seed in range(4)] == first


def test_an_evicted_prefix_leaves_the_index():
    replica = view(10_240)
    replica.update(News(TokenLoad(), dict.fromkeys(TURN.prefixes[2:], Tier.NONE)))
    assert replica.held == set(TURN.prefixes[:2])
    assert replica.tokens_saved(TURN.prefixes[::-1]) == 512


def image_at(start, id):
    return [PlacedImage(Image(id, b"", ""), start, start + 50)]


@pytest.mark.parametrize(
    ("other", "shared"),
    [
        ({}, 4),
        ({"ids": pack_ids([*IDS[:600], 1, *IDS[601:1024]])}, 2),
        ({"salt": "another tenant's"}, 0),
        ({"adapter": Adapter("sql", "acme/sql", "1")}, 0),
        ({"images": image_at(300, "blue")}, 1),
    ],
)
def test_prompts_share_hashes_only_as_far_as_they_can_share_a_cache(other, shared):
    own = {"ids": pack_ids(IDS[:1024]), "salt": "mine", "images": image_at(300, "red")}
    assert len(set(prefixes_of(**own)) & set(prefixes_of(**own | other))) == shared


def test_a_declined_prompt_does_not_pass_for_cached_while_another_is_on_its_way():
    replica = view()
    replica.note_sent(generation_of(random_ids(1, 4096)))
    replica.note_sent(TURN)
    replica.note_heard(TURN.id)
    assert (replica.tokens_saved(TURN.prefixes[::-1]), replica.unheard_tokens) == (0, 4096)
