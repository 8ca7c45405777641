"""This benchmark gives the inputs a second of requests that each have 2,048 inputs to embed.

Callgate and `vllm serve` both run real vLLM, and take turns. Other flags go to both servers.
"""

import argparse
import os
import random
import time
from contextlib import ExitStack

import httpx

from benchmarks.real_servers import SERVERS, serving
from benchmarks.tables import median_and_range, print_heading, print_row
from tests.support.models import EMBEDDER

INPUTS = 2048
WORDS = ("river", "stone", "market", "engine", "garden", "winter", "paper", "signal", "and", "the")
FLAGS = ["--enforce-eager", "--dtype", "float32"]


def inputs_a_second(url, model, texts):
    body = {"model": model, "input": texts, "encoding_format": "base64"}
    started_at = time.monotonic()
    reply = httpx.post(f"{url}/v1/embeddings", json=body, timeout=1800).raise_for_status()
    return len(reply.json()["data"]) / (time.monotonic() - started_at)


def sentences(seed, count):
    words = random.Random(seed)
    return [" ".join(words.choices(WORDS, k=words.randrange(8, 32))) for _ in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default=EMBEDDER)
    parser.add_argument("--runs", type=int, default=5)
    options, flags = parser.parse_known_args()
    os.environ["VLLM_MAX_COMPLETION_PROMPTS"] = str(INPUTS)  # `vllm serve` takes only 1,024.

    rates = {program: [] for program in SERVERS}
    with ExitStack() as stack:
        urls = {
            program: stack.enter_context(serving(program, options.model, FLAGS + flags))
            for program in SERVERS
        }
        for url in urls.values():
            inputs_a_second(url, options.model, sentences("warm-up", 256))
        for run in range(options.runs):
            for program, url in urls.items():
                rates[program].append(inputs_a_second(url, options.model, sentences(run, INPUTS)))

    print_heading("Server", "Inputs a second", "Ratio to `vllm serve`")
    for program, name in SERVERS.items():
        ratios = [own / peer for own, peer in zip(rates[program], rates["vllm"], strict=True)]
        print_row(name, median_and_range(rates[program], 0), median_and_range(ratios, 2))


if __name__ == "__main__":
    main()
