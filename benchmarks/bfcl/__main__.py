"""This benchmark samples a real model on BFCL's live cases, and counts valid and right calls.

It runs Callgate, Callgate with `strict_tools`, and `vllm serve` with its own parser in turn, all
on real vLLM. Each case has the same seed on every server. Flags that it does not know go to all.
"""

import argparse
import json
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx

from benchmarks.bfcl.cases import CATEGORIES, download_wheel, sample_cases
from benchmarks.bfcl.scoring import outcome
from benchmarks.real_servers import serving
from benchmarks.tables import print_heading, print_row

SERVERS = ("repair", "strict", "vllm")
COLUMNS = (
    "Valid calls", "Right calls", "Invalid calls", "No call", "Cut", "Output tokens a second",
)  # fmt: skip
_WARM_UP_TOOL = {"type": "function", "function": {"name": "warm_up", "parameters": {}}}
_TIMEOUT_S = 1800


def server(kind, options):
    """Return the name of a server's row in the table, its program and its flags."""
    if kind == "repair":
        return "Callgate", "callgate", []
    if kind == "strict":
        return "Callgate with `strict_tools`", "callgate", ["--strict-tools"]
    own_parser = ["--enable-auto-tool-choice", "--tool-call-parser", options.vllm_parser]
    return f"`vllm serve` with `{options.vllm_parser}`", "vllm", own_parser


def ask(client, options, case, seed):
    """Return the reply to one case."""
    body = {
        "model": options.model,
        "messages": case.messages,
        "tools": case.tools,
        "temperature": 1,
        "seed": seed,
        "max_tokens": options.max_tokens,
    }
    response = client.post("/v1/chat/completions", json=body)
    if response.status_code != 200:
        raise SystemExit(f"{case.id} got the status {response.status_code}: {response.text}")
    return response.json()


def ask_all(url, options, cases):
    """Warm a server up, and return its reply to each case and the seconds that they all took."""
    with httpx.Client(base_url=url, timeout=_TIMEOUT_S) as client:
        warm_up = {"messages": [{"role": "user", "content": "Hi"}], "tools": [_WARM_UP_TOOL]}
        client.post("/v1/chat/completions", json=warm_up | {"max_tokens": 8}).raise_for_status()
        seeds = range(options.seed, options.seed + len(cases))
        started_at = time.monotonic()
        with ThreadPoolExecutor(options.streams) as pool:
            replies = list(pool.map(partial(ask, client, options), cases, seeds))
        return replies, time.monotonic() - started_at


def measure(name, url, options, cases):
    """Return the cells of a server's row."""
    replies, seconds = ask_all(url, options, cases)
    counts = Counter()
    for case, reply in zip(cases, replies, strict=True):
        [choice] = reply["choices"]
        result = outcome(case, choice, options.call_marker)
        counts[result] += 1
        if options.replies:
            record = {"server": name, "case": case.id, "outcome": result, "choice": choice}
            print(json.dumps(record), file=options.replies, flush=True)
    valid = counts["right"] + counts["wrong"]
    shares = [f"{count} ({count / len(cases):.1%})" for count in (valid, counts["right"])]
    tokens = sum(reply["usage"]["completion_tokens"] for reply in replies)
    return [*shares, counts["invalid"], counts["no call"], counts["cut"], f"{tokens / seconds:.1f}"]


def read_options():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--wheel", type=Path, help="the wheel of bfcl-eval; default: pip downloads it")
    add("--download-only", action="store_true", help="fetch the wheel, for a run with no network")
    add("--model", default="ibm-granite/granite-4.0-350m")
    add("--vllm-parser", default="granite4", help="vLLM's tool parser for the model")
    add("--call-marker", default="<tool_call>", help="how the model begins a call")
    add("--servers", nargs="+", choices=SERVERS, default=SERVERS)
    add("--categories", nargs="+", choices=CATEGORIES, default=CATEGORIES)
    add("--cases", type=int, default=200)
    add("--seed", type=int, default=0)
    add("--streams", type=int, default=32)
    add("--max-tokens", type=int, default=160)
    add("--replies", type=argparse.FileType("w"), help="a file for every reply and its outcome")
    return parser.parse_known_args()


def main():
    options, flags = read_options()
    wheel = options.wheel or download_wheel()
    if options.download_only:
        return
    cases = sample_cases(wheel, options.categories, options.cases, options.seed)

    rows = {}
    for kind in options.servers:
        name, program, own_flags = server(kind, options)
        with serving(program, options.model, [*flags, *own_flags]) as url:
            rows[name] = measure(name, url, options, cases)
        print(f"Measured {name}: {rows[name]}", file=sys.stderr)

    print_heading(f"Server, on {len(cases)} cases", *COLUMNS)
    for name, cells in rows.items():
        print_row(name, *cells)


if __name__ == "__main__":
    main()
