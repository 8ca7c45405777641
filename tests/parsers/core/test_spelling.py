"""The "did you mean" hint."""

import pytest

from callgate_parsers.core.spelling import suggest


@pytest.mark.parametrize(
    ("typed", "known"),
    [
        ("wieght", "weight"),
        ("--max-model-length", "--max-model-len"),
        ("--gpu-memory-utilisation", "--gpu-memory-utilization"),
        ("tensorParallelSize", "tensor_parallel_size"),
        ("stall_timeout", "stall_timeout_s"),
        ("max_requests_running", "max_running_requests"),
        ("qwen3-8b", "Qwen/Qwen3-8B"),
    ],
)
def test_a_typo_gets_the_name_that_was_meant(typed, known):
    assert suggest(typed, ["other", known]) == f"; did you mean {known!r}?"


@pytest.mark.parametrize(
    ("typed", "known"),
    [
        ("--allowed-origins", "--allow-control-tokens"),
        ("tokens_per_month", "tokens_per_minute"),
        ("requests_per_second", "requests_per_minute"),
        ("--enable-lora", "--disable-lora"),
        ("min_tokens", "max_tokens"),
        ("timeout", "queue_timeout_s"),
        ("", "models"),
    ],
)
def test_a_name_with_another_meaning_is_not_suggested(typed, known):
    assert suggest(typed, [known]) == ""
