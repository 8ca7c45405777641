"""This benchmark measures what many models cost a router, and how soon an edit reaches routers.

The models have no replicas. Each has a folder of its own with the same tokenizer, as the
fine-tunes of one model have.
"""

import json
import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.tables import median_and_range, print_heading, print_row
from callgate_router.models.files import locate
from tests.support.models import GRANITE
from tests.support.samples import write_script
from tests.support.servers import cluster, wait_for
from tests.support.updates import listed, probe_length, status, wait_on_every_router

RUNS = 3
EDITS = 5


@contextmanager
def serving(model_count, routers):
    """Yield a cluster, its configuration, and a function that saves that again."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        script = write_script(folder / "script", {"": "Hello."})
        models = []
        for number in range(model_count):
            copy = folder / f"m{number}"
            no_weights = shutil.ignore_patterns("*.safetensors")
            shutil.copytree(locate(GRANITE, None), copy, ignore=no_weights)
            replay = {"engine": "replay", "replay": script, "replicas": {"min": 0}}
            models.append({"name": copy.name, "model": str(copy)} | replay)
        config = {"models": models, "router": {"replicas": routers}}

        def save():
            (folder / "config").write_text(json.dumps(config))

        save()
        with cluster("--config", folder / "config") as server:
            server.log_is_wanted = False
            wait_for(lambda: status(server)["routers"]["states"] == {"RUNNING": routers}, 200)
            yield server, config, save


def restart_router(server, model_count):
    """Return the seconds from the start of a new router until it lists all, and its MiB."""
    [old] = server.descendants("callgate:router")
    old.kill()
    [router] = wait_for(lambda: set(server.descendants("callgate:router")) - {old})
    named_at = time.monotonic()
    wait_for(lambda: server.healthy() and len(listed(server)) == model_count, 300)
    return time.monotonic() - named_at, router.memory_full_info().uss / 2**20


def measure_routers():
    print_heading("Models", "A router's start-up, s", "Its private memory, MiB")
    for model_count in (1, 50):
        with serving(model_count, routers=1) as (server, _, _):
            runs = [restart_router(server, model_count) for _ in range(RUNS)]
        seconds, memory = zip(*runs, strict=True)
        print_row(model_count, median_and_range(seconds, 1), median_and_range(memory, 0))


def measure_edits():
    print_heading("Edit", "From saving the file until both routers have it, s")
    with serving(50, routers=2) as (server, config, save):
        first = config["models"][0]

        def add_alias(number):
            first["aliases"] = [f"alias{number}"]
            return lambda: f"alias{number}" in listed(server)

        def add_route(number):
            config["routes"] = [{"name": f"route{number}", "targets": ["m0", "m1"]}]
            return lambda: f"route{number}" in listed(server)

        def change_template(number):
            length = probe_length(server, "m0")
            first["chat_template"] = "word " * (100 + number) + "{{ messages }}"
            return lambda: probe_length(server, "m0") > length

        edits = {"An alias": add_alias, "A route": add_route, "A template": change_template}
        for title, edit in edits.items():
            seconds = []
            for number in range(EDITS):
                holds = edit(number)
                saved_at = time.monotonic()
                save()
                wait_on_every_router(holds)
                seconds.append(time.monotonic() - saved_at)
                time.sleep(2)
            print_row(title, median_and_range(seconds, 1))


if __name__ == "__main__":
    measure_routers()
    print()
    measure_edits()
