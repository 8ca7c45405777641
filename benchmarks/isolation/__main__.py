"""This benchmark measures how much one tenant's costliest requests disturb another's stream."""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.frontend.load import new_session
from benchmarks.isolation import costly
from benchmarks.isolation.cases import CHAT, SCRIPT, Case, chat, engine_cases, router_cases
from benchmarks.isolation.measure import COSTLY, VICTIM, effect_of, sender, victim_streaming
from benchmarks.tables import median_and_range, print_heading, print_row
from tests.support.models import GRANITE
from tests.support.samples import write_script
from tests.support.servers import cluster
from tests.support.tenants import access

RUNS = 3
ABANDONED_STREAMS = 10_000
ABANDONING_CLIENTS = 8
# On the CPU, a step that reads a whole prompt takes seconds, which would hide all other costs.
SHORT_STEPS = {"max_num_seqs": 12, "max_num_batched_tokens": 12}


@contextmanager
def serving(engine):
    """Yield a cluster with two tenants, and its router's process."""
    with tempfile.TemporaryDirectory() as folder:
        model = {"name": "m", "model": GRANITE, "engine": engine, "prompt_cache_mb": 1}
        if engine == "replay":
            model["replay"] = write_script(Path(folder, "script"), SCRIPT)
            model["max_running_requests"] = 257  # The victim has a slot beside 256 others.
        else:
            model["engine_args"] = {"enforce_eager": True, "max_model_len": 2048} | SHORT_STEPS
        config = {"models": [model], "usage_log": "usage"} | access(**{COSTLY: {}, VICTIM: {}})
        Path(folder, "config").write_text(json.dumps(config))
        with cluster("--config", Path(folder, "config"), "--state-dir", folder) as server:
            server.log_is_wanted = False
            [router] = server.descendants("callgate:router")
            yield server, router


def stay_quiet():
    time.sleep(5)
    return Counter()


def measure_cases(server, measure, cases):
    """Yield a row for each case. Each run has a new `cache_salt`, but finds the earlier verdict."""
    yield row("None", [measure(stay_quiet) for _ in range(RUNS)])
    for name, case in cases:
        salted = (case._replace(body=case.body | {"cache_salt": str(run)}) for run in range(RUNS))
        yield row(name, [measure(sender(server.url, each)) for each in salted])


def measure_generated(server, measure, count, seed):
    """Return one row for `count` random requests."""
    effects = []
    for number in range(seed, seed + count):
        effect = measure(sender(server.url, Case(costly.chat_body(random.Random(number)))))
        assert set(effect.statuses) <= {200, 400}, f"the seed {number} gave {effect.statuses}"
        effects.append(effect)
    return row(f"{count} generated ones", effects)


def row(name, effects):
    statuses = sum((effect.statuses for effect in effects), Counter())
    return (
        name,
        ", ".join(map(str, sorted(statuses))),
        median_and_range([effect.longest_gap_ms for effect in effects], 0),
        f"{max(effect.growth_mib for effect in effects):.0f}",
    )


async def abandon_streams(url, numbers):
    """Send a prompt of 300 KB for each number, and leave as soon as the reply has begun."""
    unsent = iter(numbers)
    text = "international organizations " * 10_700

    async def client():
        for number in unsent:
            body = chat(f"{number} {text}", stream=True, max_tokens=1000)
            async with session.post(url, json=body, headers={"x-api-key": COSTLY}) as response:
                response.raise_for_status()
                response.close()

    async with new_session() as session:
        await asyncio.gather(*(client() for _ in range(ABANDONING_CLIENTS)))


def memory_over_abandoned_streams(server, router):
    """Yield the number of streams so far and the router's memory, after each fifth of them."""
    step = ABANDONED_STREAMS // 5
    for start in range(0, ABANDONED_STREAMS, step):
        asyncio.run(abandon_streams(server.url + CHAT, range(start, start + step)))
        yield f"{start + step:,}", f"{router.memory_full_info().uss / 2**20:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["replay", "vllm"], default="replay")
    parser.add_argument("--generated", type=int, default=50, help="how many random requests")
    parser.add_argument("--seed", type=int, default=0, help="that of the first random request")
    options = parser.parse_args()
    is_replay = options.engine == "replay"

    with serving(options.engine) as (server, router):
        engines = server.descendants(":engine-")
        with victim_streaming(server.port, tokens=30_000 if is_replay else 1000) as longest_gap:
            measure = partial(effect_of, router=router, longest_gap=longest_gap)
            cases = router_cases() if is_replay else engine_cases()
            rows = list(measure_cases(server, measure, cases))
            if options.generated:
                rows.append(measure_generated(server, measure, options.generated, options.seed))
        memory = list(memory_over_abandoned_streams(server, router)) if is_replay else []
        assert all(process.is_running() for process in (router, *engines)), "a replica was lost"

    print_heading("The other tenant's request", "Status", "Longest gap, ms", "Router's growth, MiB")
    for cells in rows:
        print_row(*cells)
    if memory:
        print()
        print_heading("Abandoned streams", "Router, MiB")
        for cells in memory:
            print_row(*cells)


if __name__ == "__main__":
    main()
