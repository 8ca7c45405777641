"""The live cases of the Berkeley Function Calling Leaderboard (BFCL), read from its wheel.

Users contributed the questions and the tools. The Gorilla project at UC Berkeley publishes them
with their answers, under the Apache 2.0 licence, as the package `bfcl-eval`:
https://github.com/ShishirPatil/gorilla/tree/main/berkeley-function-call-leaderboard
"""

import json
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

VERSION = "2026.3.23"
# The live categories that have answers.
CATEGORIES = ("live_simple", "live_multiple", "live_parallel", "live_parallel_multiple")
_CACHE = Path.home() / ".cache" / "callgate"
# BFCL's names for types, where JSON Schema has another. Its own harness maps them likewise.
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


@dataclass(frozen=True)
class Case:
    """A question, its tools, and the calls that answer it."""

    id: str
    messages: list
    tools: list  # In Chat Completions' shape.
    expected: list  # For each call, the tool's name and the accepted values of each argument.


def download_wheel():
    """Return the path of BFCL's wheel, which pip fetches the first time."""
    wheel = _CACHE / f"bfcl_eval-{VERSION}-py3-none-any.whl"
    if not wheel.exists():
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:"]
        subprocess.run([*command, "--dest", _CACHE, f"bfcl-eval=={VERSION}"], check=True)
    return wheel


def sample_cases(wheel, categories, count, seed):
    """Return cases drawn at random, in an order that lets neighbours share a prompt's prefix."""
    with ZipFile(wheel) as archive:
        cases = [case for category in categories for case in _read_category(archive, category)]
    chosen = random.Random(seed).sample(cases, min(count, len(cases)))
    return sorted(chosen, key=lambda case: json.dumps(case.tools))


def _read_category(archive, category):
    def records(folder):
        lines = archive.read(f"bfcl_eval/{folder}/BFCL_v4_{category}.json").splitlines()
        return [json.loads(line) for line in lines]

    for question, answer in zip(records("data"), records("data/possible_answer"), strict=True):
        [messages] = question["question"]
        expected = [
            (_tool_name(name), arguments)
            for call in answer["ground_truth"]
            for name, arguments in call.items()
        ]
        yield Case(question["id"], messages, list(map(_as_tool, question["function"])), expected)


def _as_tool(function):
    name = _tool_name(function["name"])
    parameters = _as_json_schema(function["parameters"])
    return {"type": "function", "function": function | {"name": name, "parameters": parameters}}


def _tool_name(name):
    return name.replace(".", "_")  # OpenAI's API allows no dots.


def _as_json_schema(node):
    schema = node | {"type": _JSON_TYPES.get(node["type"], node["type"])}
    if "properties" in node:
        members = node["properties"].items()
        schema["properties"] = {key: _as_json_schema(member) for key, member in members}
    if "items" in node:
        schema["items"] = _as_json_schema(node["items"])
    return schema
