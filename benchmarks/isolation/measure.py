"""This module measures what one tenant's requests cost another tenant's stream, and the router."""

import asyncio
import json
import multiprocessing
import time
from collections import Counter
from contextlib import contextmanager
from io import BytesIO
from typing import NamedTuple

from benchmarks.frontend.load import new_session
from tests.support.samples import user
from tests.support.servers import Client, wait_for

COSTLY, VICTIM = "costly", "victim"  # The tenants, which are also their keys.
_UNREAD_S = 3


class Effect(NamedTuple):
    """This is what a piece of work did."""

    longest_gap_ms: float  # Between two of the victim's tokens.
    growth_mib: float  # Of the router's peak memory over its memory before.
    statuses: Counter


@contextmanager
def victim_streaming(port, tokens):
    """Stream in another process, and yield a shared number that holds the longest gap, in s."""
    longest_gap = multiprocessing.Value("d", 0)
    victim = multiprocessing.Process(target=_stream, args=(port, tokens, longest_gap), daemon=True)
    victim.start()
    try:
        wait_for(lambda: longest_gap.value, 300)
        yield longest_gap
        assert victim.is_alive(), "the victim's stream failed"
    finally:
        victim.kill()


def _stream(port, tokens, longest_gap):
    client = Client(port, VICTIM)
    while True:
        with client.stream(user("Count."), max_tokens=tokens, ignore_eos=True) as response:
            times = []
            for line in response.raise_for_status().iter_lines():
                assert '{"error"' not in line, line
                if line.startswith("data:"):
                    times = [*times[-2:], time.monotonic()]
                    if len(times) == 3:  # The first gap is the wait for the prompt to be read.
                        longest_gap.value = max(longest_gap.value, times[2] - times[1])


def effect_of(work, router, longest_gap):
    """Run `work`, which returns the statuses of its requests, and return its `Effect`."""
    with open(f"/proc/{router.pid}/clear_refs", "w") as file:
        file.write("5")  # This resets the peak to the present memory.
    before_mib = _peak_mib(router)
    longest_gap.value = 0
    statuses = work()
    time.sleep(0.5)
    return Effect(1000 * longest_gap.value, _peak_mib(router) - before_mib, statuses)


def _peak_mib(process):
    with open(f"/proc/{process.pid}/status") as file:
        return next(int(line.split()[1]) for line in file if line.startswith("VmHWM")) / 1024


def sender(url, case):
    """Return the work of sending a case. Its body is encoded now, so that this is not measured."""
    body = json.dumps(case.body, ensure_ascii=False, separators=(",", ":")).encode()

    async def send(session):
        headers = {"x-api-key": COSTLY}
        async with session.post(url + case.path, data=BytesIO(body), headers=headers) as response:
            await (response.read() if case.is_read else asyncio.sleep(_UNREAD_S))
            return response.status

    async def send_all():
        async with new_session() as session:
            return Counter(await asyncio.gather(*(send(session) for _ in range(case.copies))))

    return lambda: asyncio.run(send_all())
