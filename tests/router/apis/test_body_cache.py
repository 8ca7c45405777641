"""A body that repeats an earlier one's messages is decoded in part, with the same result."""

import json
import random

import pytest

from callgate_router.apis.anthropic.request import MessagesBody
from callgate_router.apis.body import MAX_MESSAGES, decode
from callgate_router.apis.body_cache import BodyCache
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.responses.request import ResponsesBody
from callgate_router.core.errors import RequestError


def messages(count, seed=0):
    roles = ("user", "assistant")
    return [
        {"role": roles[number % 2], "content": f'{seed} {number} "messages": [ 東京], ' * 100}
        for number in range(count)
    ]


def body(items, field="messages", indent=None, before=None, **after):
    fields = (before or {}) | {"model": "m", "max_tokens": 9, field: items} | after
    return json.dumps(fields, indent=indent).encode()


class Decoder:
    def __init__(self, kind=ChatBody, field="messages"):
        self._cache, self._kind, self._field = BodyCache(2**24), kind, field
        self._seen = []

    def reused(self, raw, tenant="a"):
        """Check the result against plain decoding, and count the messages that were not decoded."""
        decoded = self._cache.decode(raw, self._kind, self._field, tenant)
        assert decoded == decode(raw, self._kind)
        items, seen_ids = getattr(decoded, self._field), set(map(id, self._seen))
        self._seen += items
        return sum(id(item) in seen_ids for item in items)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("kind", "field"),
    [(ChatBody, "messages"), (MessagesBody, "messages"), (ResponsesBody, "input")],
)
def test_all_but_the_last_messages_of_the_turn_before_are_reused(kind, field, indent):
    decoder = Decoder(kind, field)
    counts = (20, 22, 22, 23, 60)
    reused = [decoder.reused(body(messages(count), field, indent)) for count in counts]
    assert reused == [0, 17, 19, 19, 20]


def test_the_last_messages_and_the_other_fields_may_change():
    decoder = Decoder()
    decoder.reused(body(messages(20)))
    changed = messages(17) + messages(5, seed=1)
    assert decoder.reused(body(changed, before={"seed": 7}, temperature=0.5)) == 17


def test_conversations_with_the_same_long_opening_are_kept_apart():
    decoder = Decoder()
    turns = [messages(20) + messages(count, seed) for count in (8, 10) for seed in (1, 2)]
    assert [decoder.reused(body(each)) for each in turns] == [0, 0, 25, 25]


def test_nothing_is_reused_across_tenants_or_salts():
    decoder = Decoder()
    decoder.reused(body(messages(20), cache_salt="one"))
    assert decoder.reused(body(messages(22), cache_salt="one"), tenant="b") == 0
    assert decoder.reused(body(messages(22), cache_salt="two")) == 0


@pytest.mark.parametrize(
    "raw",
    [
        body(messages(2, seed=1), before={"metadata": {"messages": messages(22)}}),
        body(messages(22))[:-1] + b', "messages": [{"role": "user", "content": "The last wins."}]}',
        body(messages(22))[:-1] + b', "\xff": 1}',
        body([*messages(3), *messages(1, seed=1), *messages(22)[4:]]),
        body(messages(17)),
    ],
    ids=["nested", "twice", "odd key", "edited", "shorter"],
)
def test_a_body_that_only_looks_like_the_next_turn_is_decoded_whole(raw):
    decoder = Decoder()
    decoder.reused(body(messages(20)))
    assert decoder.reused(raw) == 0


@pytest.mark.parametrize(
    "raw",
    [
        body([*messages(21), {"role": "nobody"}]),
        body(messages(22))[:-2],
        body(messages(17)).replace(b"}]", b"}, ]"),
        body(messages(20) + [{"role": "user", "content": ""}] * (MAX_MESSAGES - 19)),
    ],
    ids=["role", "cut", "trailing comma", "too many"],
)
def test_an_error_is_the_same_as_without_the_cache(raw):
    cache = BodyCache(2**24)
    cache.decode(body(messages(20)), ChatBody, "messages", "a")
    with pytest.raises(RequestError) as cached:
        cache.decode(raw, ChatBody, "messages", "a")
    with pytest.raises(RequestError) as plain:
        decode(raw, ChatBody)
    assert vars(cached.value) == vars(plain.value)


def test_histories_that_branch_and_repeat_themselves_decode_rightly():
    chance, decoder, histories = random.Random(0), Decoder(), [messages(12)]
    reused = 0
    for _ in range(200):
        history = chance.choice(histories[-3:])[: chance.choice([None, None, -1, -5])]
        histories.append(history + chance.choices(messages(2), k=chance.randint(1, 4)))
        reused += bool(decoder.reused(body(histories[-1])))
    assert reused > 50
