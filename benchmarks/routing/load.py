"""This module plays a workload against a real router."""

import asyncio
import json
import random
import re
import time
from functools import cache, lru_cache

import aiohttp

from benchmarks.routing.results import Served, summarize
from benchmarks.routing.traces import BLOCK_TOKENS, OWN_IDS
from benchmarks.routing.workers import checkpoint


async def play(url, clients, seconds, scale, label, as_chat=False):
    """Return the run's result. Its prompts share nothing with those of a run with another `label`.

    The trace's tokens and pauses are divided by `scale`. The times in the result are as measured.
    """
    served = []
    started = time.monotonic()
    timeout = aiohttp.ClientTimeout(total=None)
    connector = aiohttp.TCPConnector(limit=0)

    async def run_client(client):
        for turn in client:
            if time.monotonic() - started + turn.pause_s / scale >= seconds / scale:
                return
            await asyncio.sleep(turn.pause_s / scale)
            served.append(await _send(http, turn, scale, label, as_chat))

    async with aiohttp.ClientSession(url, timeout=timeout, connector=connector) as http:
        await asyncio.gather(*map(run_client, clients))
    return summarize(served)


async def _send(http, turn, scale, label, as_chat):
    rest = turn.prompt_tokens - BLOCK_TOKENS * len(turn.blocks)
    texts = [_text(f"{label} {block}", BLOCK_TOKENS // scale) for block in turn.blocks]
    texts += random.choices(_words(), k=rest // scale + 1)
    body = {
        "model": "m",
        "max_tokens": turn.output_tokens // scale + 1,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if as_chat:
        path, body["messages"] = "/v1/chat/completions", _messages(turn, texts)
    else:
        path, body["prompt"] = "/v1/completions", "".join(texts)
    sent_at = time.monotonic()
    async with http.post(path, json=body, raise_for_status=True) as response:
        while b"word" not in await response.content.readline():
            assert not response.content.at_eof(), "the stream has no token"
        first_token_s = time.monotonic() - sent_at
        *_, last_chunk, _done = (await response.read()).split(b"data: ")
    cached_tokens = json.loads(last_chunk)["usage"]["prompt_tokens_details"]["cached_tokens"]
    return Served(turn, sent_at, first_token_s, cached_tokens * scale)


def _messages(turn, texts):
    """The first block that is the session's own stands for the user's task."""
    opening = 1 + sum(block < OWN_IDS for block in turn.blocks)
    contents = ("".join(texts[:opening]), "".join(texts[opening:]), "Go on.")
    roles = ("user", "assistant", "user")
    return [{"role": role, "content": text} for role, text in zip(roles, contents, strict=True)]


@lru_cache(2**17)
def _text(seed, tokens):
    return "".join(random.Random(seed).choices(_words(), k=tokens))


@cache
def _words():
    """Words that are one token each."""
    pieces = [checkpoint().tokenizer.pieces[id] for id in range(50_000)]
    return [piece.decode() for piece in pieces if re.fullmatch(rb" [a-z]{3,4}", piece)]
