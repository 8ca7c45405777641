"""This benchmark gives the CPU time of an agent's turn that has 20 seen screenshots and a new one.

Callgate and `vllm serve` both run real vLLM, and take turns. Other flags go to both servers.
"""

import argparse
import json
import random
import time
from contextlib import ExitStack

import httpx
from PIL import Image, ImageDraw

from benchmarks.real_servers import SERVERS, front_and_total_cpu_s, serving
from benchmarks.tables import median_and_range, print_heading, print_row
from tests.support.models import SMOLVLM
from tests.support.pictures import image_part, text_part

SEEN = 20
IDLE_S = 5
FLAGS = ["--enforce-eager", "--dtype", "float32", "--max-model-len", "4096", "--skip-mm-profiling"]
# In tiles, 21 screenshots would not fit this model's context.
FLAGS += ["--mm-processor-kwargs", json.dumps({"do_image_splitting": False})]


def screenshot_turn(number):
    """A user's message with a page of text, of 1920 by 1080 pixels."""
    words = random.Random(number)
    picture = Image.new("RGB", (1920, 1080), "white")
    for y in range(0, 1080, 24):
        line = " ".join(f"{words.getrandbits(24):x}" for _ in range(words.randrange(4, 28)))
        ImageDraw.Draw(picture).text((10, y), line, fill="black", font_size=16)
    return {"role": "user", "content": [image_part(picture), text_part("Go on.")]}


def cpu_during(url, work):
    """Return the two figures of `front_and_total_cpu_s` for the work, and its duration."""
    before, started_at = front_and_total_cpu_s(url), time.monotonic()
    work()
    used = [after - start for after, start in zip(front_and_total_cpu_s(url), before, strict=True)]
    return used, time.monotonic() - started_at


def ask(url, model, turns):
    messages = [each for turn in turns for each in ({"role": "assistant", "content": "OK."}, turn)]
    body = {"model": model, "messages": messages[1:], "max_tokens": 1}
    httpx.post(f"{url}/v1/chat/completions", json=body, timeout=1800).raise_for_status()


def measure_turn(url, model, turns):
    """Return the ms of CPU, less what the server uses when it is idle for as long."""
    used, duration_s = cpu_during(url, lambda: ask(url, model, turns))
    idle, idle_s = cpu_during(url, lambda: time.sleep(IDLE_S))
    pairs = zip(used, idle, strict=True)
    return [1000 * (busy - when_idle * duration_s / idle_s) for busy, when_idle in pairs]


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default=SMOLVLM)
    parser.add_argument("--runs", type=int, default=5)
    options, flags = parser.parse_known_args()
    seen = [screenshot_turn(number) for number in range(SEEN)]

    runs = {program: [] for program in SERVERS}
    with ExitStack() as stack:
        urls = {
            program: stack.enter_context(serving(program, options.model, FLAGS + flags))
            for program in SERVERS
        }
        for url in urls.values():
            ask(url, options.model, seen)
        for run in range(options.runs):
            turns = [*seen, screenshot_turn(SEEN + run)]
            for program, url in urls.items():
                runs[program].append(measure_turn(url, options.model, turns))

    print_heading("Server", "Outside the engine, ms of CPU", "With the engine, ms of CPU")
    for program, name in SERVERS.items():
        columns = zip(*runs[program], strict=True)
        print_row(name, *(median_and_range(column, digits=0) for column in columns))


if __name__ == "__main__":
    main()
