"""This module turns two public traces into workloads. They have lengths and hashes, but no text.

- Conversations are from Mooncake (kvcache-ai/Mooncake, FAST25-release/traces, Apache-2.0).
- Agents are WEKA's Claude Code sessions (callanjfox/kv-cache-tester, traces, Apache-2.0), one to a
  line, with each request's `hash_ids` as `runs` of [first id, count].

A workload is a list of clients. Each is an iterator of turns, which it sends one after the other.
"""

import json
import random
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parents[3] / "shared" / "traces"
BLOCK_TOKENS = 512
OWN_IDS = 2**24  # How many block ids each session or copy has to itself.

_PACE = 2  # Conversations arrive at twice their own pace, which loads eight replicas well.
_AGENTS_BLOCK_TOKENS = 64
_MAX_PAUSE_S = 300
_MAX_PROMPT_TOKENS = 250_000
_SHARED_PART = (
    0.75  # Of an agent's tools and system prompt. The trace's ids are local to a session.
)


class Turn(NamedTuple):
    pause_s: float  # Since the end of the client's last turn, or the start of the run.
    blocks: list[int]  # The prompt's whole blocks. An id stands for all tokens up to its end.
    prompt_tokens: int
    output_tokens: int
    session: int | None = None


def conversations(half, seconds, copies=1):
    """Clients of one turn each. Further copies have other ids and times, for more replicas."""
    rows = _half("mooncake_conversation.jsonl", half)
    first_ms = rows[0]["timestamp"]
    length_s = (rows[-1]["timestamp"] - first_ms) / 1000 / _PACE + 1
    clients = []
    for copy in range(copies):
        for row in rows:
            time_s = (row["timestamp"] - first_ms) / 1000 / _PACE
            time_s = (time_s + copy * length_s / copies) % length_s
            ids = row["hash_ids"][: row["input_length"] // BLOCK_TOKENS]
            blocks = [id + copy * OWN_IDS if id else 0 for id in ids]  # All share block 0.
            if time_s < seconds:
                turn = Turn(time_s, blocks, row["input_length"], max(1, row["output_length"]))
                clients.append(iter([turn]))
    return clients


def agents(half, number, seed, joining_s=300):
    """Clients that never end. They join one by one, each in the middle of its first session."""
    sessions = _half("weka_claude_code.jsonl", half)
    return [
        _agent(sessions, random.Random(f"{seed} {index}"), index, joining_s * index / number)
        for index in range(number)
    ]


def _agent(sessions, choices, index, start_s):
    for number in count():
        session = choices.choice(sessions)
        id = 1 + index * 1000 + number
        opening = session["tool_tokens"] + session["system_tokens"]
        last_shared_id = _SHARED_PART * opening / _AGENTS_BLOCK_TOKENS
        # An entry without `runs` is a sub-agent.
        requests = [each for each in session["requests"] if "runs" in each]
        requests = [each for each in requests if each["in"] <= _MAX_PROMPT_TOKENS]
        if requests and not number:
            requests = requests[choices.randrange(len(requests)) :]
        for request in requests:
            ids = [first + step for first, length in request["runs"] for step in range(length)]
            stride = BLOCK_TOKENS // _AGENTS_BLOCK_TOKENS
            blocks = [
                each if each <= last_shared_id else each + id * OWN_IDS
                for each in ids[stride - 1 :: stride][: request["in"] // BLOCK_TOKENS]
            ]
            pause_s = start_s + min(request["think_time"] or 0, _MAX_PAUSE_S)
            start_s = 0
            yield Turn(pause_s, blocks, request["in"], max(1, request["out"]), session=id)


@cache
def _half(name, half):
    rows = [json.loads(line) for line in (FOLDER / name).read_bytes().splitlines()]
    middle = len(rows) // 2
    return rows[:middle] if half == "tuning" else rows[middle:]
