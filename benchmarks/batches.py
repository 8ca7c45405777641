"""This benchmark gives an interactive request's time to its first token, under a batch and idle.

With the replay engine, it then runs a batch at the limits of size, and gives the router's memory.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.tables import median_and_range, print_heading, print_row
from benchmarks.text import prose
from callgate_router.batch.files import MAX_FILE_BYTES
from callgate_router.batch.validation import MAX_REQUESTS
from tests.support.batches import batch_line, ended, submit, wait_until
from tests.support.models import SMALL
from tests.support.samples import user, write_script
from tests.support.servers import cluster, wait_for
from tests.support.tenants import access

RUNS = 3
SAMPLES = 15
SLOTS = {"replay": 64, "vllm": 8}
PROMPT_WORDS = 100
BATCH_TOKENS = 100


def first_token_ms(client):
    """The median over requests that come one at a time, at random moments."""
    times = []
    for _ in range(SAMPLES):
        time.sleep(random.uniform(0.1, 0.3))
        started_at = time.monotonic()
        client.chat(user(prose(random.random(), PROMPT_WORDS)), max_tokens=1).raise_for_status()
        times.append(1000 * (time.monotonic() - started_at))
    return statistics.median(times)


def under_a_batch(server, slots):
    owner = server.with_key("owner")
    lines = [
        batch_line(
            number, prose(random.random(), PROMPT_WORDS), max_tokens=BATCH_TOKENS, ignore_eos=True
        )
        for number in range(40 * slots)
    ]
    batch = submit(owner, lines)
    wait_until(owner, batch, lambda now: now.request_counts.completed, 600)
    waited_ms = first_token_ms(server)
    owner.sdk.batches.cancel(batch.id)  # It raises if the batch has run out meanwhile.
    ended(owner, batch)
    return waited_ms


def print_first_tokens(server, engine):
    first_token_ms(server)  # To warm it up.
    pairs = [(first_token_ms(server), under_a_batch(server, SLOTS[engine])) for _ in range(RUNS)]
    idle, busy = zip(*pairs, strict=True)
    ratios = [under / alone for alone, under in pairs]
    print_heading("Engine", "Idle, ms", "Under a batch, ms", "Ratio")
    print_row(
        engine, median_and_range(idle, 0), median_and_range(busy, 0), median_and_range(ratios, 2)
    )


def print_largest_batch(server):
    owner = server.with_key("owner")
    [router] = server.descendants("ServeReplica:callgate:router")
    memory = [router.memory_info().rss]
    # The padding is a field that Callgate ignores, so that the time is not that of tokenizing.
    line_bytes = len(batch_line(MAX_REQUESTS, "Hi", max_tokens=1, padding="")) + 1
    padding = "x" * (MAX_FILE_BYTES // MAX_REQUESTS - line_bytes)
    lines = [
        batch_line(number, "Hi", max_tokens=1, padding=padding) for number in range(MAX_REQUESTS)
    ]
    started_at = time.monotonic()
    batch = submit(owner, lines)

    def has_ended():
        memory.append(router.memory_info().rss)
        time.sleep(0.5)
        return owner.sdk.batches.retrieve(batch.id).output_file_id

    answers = owner.sdk.files.content(wait_for(has_ended, 1800)).content.splitlines()
    seconds = time.monotonic() - started_at
    memory.append(router.memory_info().rss)
    answered = len({json.loads(answer)["custom_id"] for answer in answers})
    size = owner.sdk.files.retrieve(batch.input_file_id).bytes
    print_heading("Input, MiB", "Lines answered", "Seconds", "Growth of the router's memory, MiB")
    print_row(
        f"{size / 2**20:.0f}",
        f"{answered:,}",
        f"{seconds:.0f}",
        f"{(max(memory) - memory[0]) / 2**20:.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=SLOTS, default="replay")
    engine = parser.parse_args().engine
    with tempfile.TemporaryDirectory() as folder:
        model = {
            "name": "m",
            "model": SMALL,
            "engine": engine,
            "max_running_requests": SLOTS[engine],
        }
        if engine == "replay":
            model["replay"] = write_script(Path(folder, "script"), {"": "word " * BATCH_TOKENS})
        else:
            model["engine_args"] = {"enforce_eager": True, "max_model_len": 2048}
        config = {
            "models": [model],
            "state_dir": "state",
            "usage_log": "usage",
            "log_requests": False,
        }
        file = Path(folder, "callgate.yaml")
        file.write_text(json.dumps(config | access(owner={}, interactive={})))
        with cluster("--config", file, key="interactive") as server:
            print_first_tokens(server, engine)
            if engine == "replay":
                print_largest_batch(server)


if __name__ == "__main__":
    main()
