"""This module compares the two rules on two real vLLM replicas with small caches."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import httpx

from benchmarks.real_servers import serving
from benchmarks.tables import median_and_range, print_heading, print_row
from tests.support.models import SMALL
from tests.support.servers import wait_for

_SESSIONS = 6
_TURNS = 5
_FIRST_TOKENS = 2100
_TOKENS_PER_TURN = 100
_CACHE_TOKENS = 8192  # At every turn, three sessions fit in it, and four do not.
_FLAGS = [
    *("--replicas", "2", "--enforce-eager", "--max-model-len", "4096", "--database", "none"),
    *("--block-size", "128", "--num-gpu-blocks-override", str(_CACHE_TOKENS // 128)),
    "--disable-log-requests",
]


def report(runs):
    print_heading("Rule", "Cached share of prompts, %", "Mean first token, s")
    for rule in ("cost", "hash"):
        with serving("callgate", SMALL, [*_FLAGS, "--routing", rule]) as url:
            wait_for(partial(_has_both_replicas, url), 600)
            _run(url, "warm-up")
            shares, times = zip(*(_run(url, seed) for seed in range(runs)), strict=True)
        print_row(rule, median_and_range(shares, 0), median_and_range(times, 2))


def _has_both_replicas(url):
    return len(httpx.get(f"{url}/admin/status", timeout=60).json()["models"][SMALL]["loads"]) == 2


def _run(url, seed):
    with ThreadPoolExecutor(_SESSIONS) as pool:
        sessions = pool.map(partial(_session, url), [f"{seed} {n}" for n in range(_SESSIONS)])
        prompt_tokens, cached_tokens, seconds = zip(*chain(*sessions), strict=True)
    return 100 * sum(cached_tokens) / sum(prompt_tokens), sum(seconds) / len(seconds)


def _session(url, seed):
    tokens = random.Random(seed).choices(range(50_000), k=_FIRST_TOKENS + _TURNS * _TOKENS_PER_TURN)
    turns = []
    for turn in range(_TURNS):
        prompt = tokens[: _FIRST_TOKENS + turn * _TOKENS_PER_TURN]
        started = time.monotonic()
        body = {"prompt": prompt, "max_tokens": 1}
        reply = httpx.post(f"{url}/v1/completions", json=body, timeout=600).raise_for_status()
        cached_tokens = reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]
        turns.append((len(prompt), cached_tokens, time.monotonic() - started))
    return turns
