"""This benchmark compares the tokens a second of Callgate and `vllm serve`, both on real vLLM.

On a CPU, whatever runs beside the engine takes its cores, so it also gives how much that is. The
servers are started in turn. Flags that it does not know go to both.
"""

import argparse
import time

from benchmarks.real_servers import SERVERS, front_and_total_cpu_s, serving
from benchmarks.tables import median_and_range, print_heading, print_row
from benchmarks.throughput import server_throughput
from tests.support.models import SMOLLM


def measure(options, url):
    """Return the tokens a second, and the CPU outside the engine in percent of a core."""
    before, started_at = front_and_total_cpu_s(url)[0], time.monotonic()
    tokens_per_s = server_throughput(options, url)
    cores = (front_and_total_cpu_s(url)[0] - before) / (time.monotonic() - started_at)
    return tokens_per_s, 100 * cores


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default=SMOLLM)
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--prompt-tokens", type=int, default=128)
    parser.add_argument("--output-tokens", type=int, default=64)
    parser.add_argument("--starts", type=int, default=3, help="how often each server is started")
    parser.add_argument("--runs", type=int, default=4, help="for each start")
    options, flags = parser.parse_known_args()

    runs = {program: [] for program in SERVERS}
    for _ in range(options.starts):
        for program in SERVERS:
            with serving(program, options.model, flags) as url:
                measure(options, url)  # The first run has work that is done only once.
                runs[program] += [measure(options, url) for _ in range(options.runs)]

    print_heading("Server", "Output tokens a second", "CPU outside the engine, % of a core")
    for program, name in SERVERS.items():
        columns = zip(*runs[program], strict=True)
        print_row(name, *(median_and_range(column, digits=1) for column in columns))


if __name__ == "__main__":
    main()
