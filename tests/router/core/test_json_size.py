"""Counting the values of JSON without decoding it."""

import json
import random

import pytest

from callgate_router.core import json_size


def objects_in(value):
    if isinstance(value, dict):
        return 1 + len(value) + sum(map(objects_in, value.values()))
    if isinstance(value, list):
        return 1 + sum(map(objects_in, value))
    return isinstance(value, str)


def random_value(rng, depth=0):
    text = "".join(rng.choices('\\\\"[{,a\n', k=rng.randrange(12)))
    if depth == 3:
        return rng.choice([text, 1])
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return rng.choice([items, {f"{text}{index}": item for index, item in enumerate(items)}])


@pytest.mark.parametrize("chunk_bytes", [1, 2, 3, 7, 1000])
def test_the_count_is_exact_wherever_the_chunks_end(monkeypatch, chunk_bytes):
    monkeypatch.setattr(json_size, "_CHUNK_BYTES", chunk_bytes)
    rng = random.Random(chunk_bytes)
    for _ in range(100):
        value = random_value(rng)
        text = json.dumps(value).encode()
        for limit, is_over in ((objects_in(value), False), (objects_in(value) - 1, True)):
            monkeypatch.setattr(json_size, "MAX_OBJECTS", limit)
            assert json_size.has_too_many_values(text) == is_over, text


@pytest.mark.parametrize(
    ("value", "is_over"),
    [([7] * 2**20, False), ([7] * 2**21, True), ([[]] * 250_000, True), (",[{" * 2**21, False)],
    ids=["a million ids", "two million ids", "many arrays", "punctuation in a string"],
)
def test_the_limits(value, is_over):
    assert json_size.has_too_many_values(json.dumps(value).encode()) == is_over


@pytest.mark.parametrize("ensure_ascii", [False, True])
@pytest.mark.parametrize(
    ("strings", "is_over"),
    [
        (["a" * 2000], False),
        (["🌧", "a" * 2000, "🌧"], False),
        (["🌧" + "a" * 500, "a" * 2000], False),
        (["🌧" + 'a"' * 1000], True),
        (["a" * 2000 + "é"], True),
        (["é" + "a" * 100] * 20, True),
    ],
)
def test_only_strings_that_are_not_ascii_count(monkeypatch, strings, is_over, ensure_ascii):
    monkeypatch.setattr(json_size, "_CHUNK_BYTES", 50)
    monkeypatch.setattr(json_size, "MAX_NON_ASCII_BYTES", 1000)
    text = json.dumps(strings, ensure_ascii=ensure_ascii).encode()
    assert json_size.has_too_much_non_ascii(text) == is_over


def test_very_long_numbers_count_but_digits_in_strings_do_not():
    assert json_size.has_too_many_values(json.dumps([10**4000] * 200).encode())
    assert not json_size.has_too_many_values(json.dumps(["1" * 4000] * 200 + [10**308]).encode())
