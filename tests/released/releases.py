"""The fixtures of each release, and their comparison with what today's code gives."""

import json
import re
from pathlib import Path

from ruamel.yaml import YAML

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))

# Differences that were made on purpose, as patterns for the ends of the lines of `differences`.
INTENDED = (
    # Each engine group now has its own budget, which the upgrade creates.
    r"/PodDisruptionBudget/callgate-engine is gone",
    # The head runs no replica, and its autoscaler ignores SIGTERM, so waiting gained nothing.
    r"/headGroupSpec/template/spec/terminationGracePeriodSeconds was \d+, and is now 10",
    # vLLM now chooses this for the GPU. For the other engines, None still means 256.
    r"/max_running_requests was 256, and is now None",
    # Each model has an application of its own. The released path still builds all in one.
    r"/import_path was 'callgate:build_app', and is now 'callgate:build_routers'",
)


def read_json(path):
    return json.loads(path.read_text())


def read_yaml(path):
    return YAML(typ="safe").load(path)


def differences(released, today):
    """Return a line for each part of `released` that is missing or different in `today`.

    Today's mappings may have more keys, since adding is allowed. Lists must have the same length.
    """
    lines = _compare(released, today, place="")
    return [line for line in lines if not any(re.search(f"{end}$", line) for end in INTENDED)]


def _compare(released, today, place):
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from _compare(value, today[key], f"{place}/{key}")
            else:
                yield f"{place}/{key} is gone"
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, value in enumerate(released):
            yield from _compare(value, today[index], f"{place}/{index}")
    elif released != today:
        yield f"{place} was {released!r}, and is now {today!r}"
