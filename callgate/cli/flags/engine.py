"""This module reads the flags that Callgate does not know into a model's `engine_args`.

They are the engine's flags, so they are read as vLLM reads them:

    --seed 7                       {"seed": 7}
    --enforce-eager                {"enforce_eager": True}
    --no-enable-prefix-caching     {"enable_prefix_caching": False}
    -sc.method mtp                 {"speculative_config": {"method": "mtp"}}
    -cc.custom_ops+ a,b            {"compilation_config": {"custom_ops": ["a", "b"]}}
"""

import json
import re
from collections.abc import Collection
from typing import Any

from callgate_router.core.errors import ConfigError

_FLAG = re.compile(
    r"(?P<name>--?[A-Za-z][\w-]*)"
    r"(?P<json_path>(?:\.[\w-]+)*\+?)"  # Keys within a JSON object. A final plus appends to a list.
    r"(?:=(?P<value>.*))?",
    re.DOTALL,
)
_JOINED_OPTIMIZATION_LEVEL = re.compile(r"^-O(?=\d)")  # vLLM takes -O3 for -O=3.
_SIZE = re.compile(r"(?P<number>\d+(?:\.\d+)?)(?P<unit>[kmgt])", re.IGNORECASE)
_UNIT_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
# vLLM's short flags, and the abbreviations that model cards use.
_FULL_NAMES = {
    "-ac": "--attention-config",
    "-asc": "--api-server-count",
    "-cc": "--compilation-config",
    "-dc": "--diffusion-config",
    "-dcp": "--decode-context-parallel-size",
    "-dpa": "--data-parallel-address",
    "-dpb": "--data-parallel-backend",
    "-dpe": "--data-parallel-external-lb",
    "-dph": "--data-parallel-hybrid-lb",
    "-dpl": "--data-parallel-size-local",
    "-dpm": "--data-parallel-multi-port-external-lb",
    "-dpn": "--data-parallel-rank",
    "-dpp": "--data-parallel-rpc-port",
    "-dpr": "--data-parallel-start-rank",
    "-ep": "--enable-expert-parallel",
    "-n": "--nnodes",
    "-O": "--optimization-level",
    "-pcp": "--prefill-context-parallel-size",
    "-q": "--quantization",
    "-r": "--node-rank",
    "-sc": "--speculative-config",
    "--pipeline-parallel": "--pipeline-parallel-size",
    "--tensor-parallel": "--tensor-parallel-size",
}


def split_flags(words: list[str], own_flags: Collection[str]) -> tuple[list[str], dict[str, Any]]:
    """Split a command line into the words for the command's parser and the engine's arguments.

    In the command's words, flags are spelt with dashes, even if they were given with underscores.
    """
    own_words: list[str] = []
    engine_flags: list[tuple[str, list[str]]] = []  # Each flag's name, and the words of its value.
    destination = own_words  # Where the next word goes if it is not a flag.
    for word in words:
        flag = _FLAG.fullmatch(_JOINED_OPTIMIZATION_LEVEL.sub("-O=", word))
        if not flag:
            destination.append(word)
            continue
        name = flag["name"].replace("_", "-")
        name = _FULL_NAMES.get(name, name)
        value = flag["value"]
        destination = own_words
        if name in own_flags and not flag["json_path"]:
            own_words.append(name if value is None else f"{name}={value}")
            continue
        value_words: list[str] = []
        if value is None:
            destination = value_words  # Its value is all the words up to the next flag.
        else:
            value_words.append(value)
        engine_flags.append((name.lstrip("-") + flag["json_path"], value_words))

    engine_args: dict[str, Any] = {}
    for name, value_words in engine_flags:
        _set_argument(engine_args, name, value_words)
    return own_words, engine_args


def read_value(word: str) -> Any:
    """Return the word as JSON if it is that, and else as a string. A broken object is an error."""
    try:
        return json.loads(word)
    except ValueError as error:
        if word.lstrip().startswith("{"):
            raise ConfigError(f"{word} is not valid JSON: {error}") from None
        return word


def _set_argument(engine_args: dict[str, Any], name: str, words: list[str]) -> None:
    """Store one flag's value in `engine_args`.

    `name` may be a dotted path into a JSON object. If it ends with a plus, the words are appended
    to a list. With no words the flag is a switch, which a leading `no-` turns off.
    """
    is_switched_off = not words and name.startswith("no-")
    dotted_path = name.removeprefix("no-") if is_switched_off else name
    path = dotted_path.removesuffix("+").split(".")
    path[0] = path[0].replace("-", "_")  # The keys within a JSON object stay as they were written.
    *parent_keys, key = path

    parent = engine_args
    for parent_key in parent_keys:
        parent = parent.setdefault(parent_key, {})
        if not isinstance(parent, dict):
            raise ConfigError(f"--{name} sets a key of {parent_key}, which is not a JSON object")

    if name.endswith("+"):
        items = parent.setdefault(key, [])
        if not isinstance(items, list):
            raise ConfigError(f"--{name} adds to {key}, which is not a list")
        for word in words:
            items.extend(word.split(","))
    elif not words:
        parent[key] = not is_switched_off
    else:
        read = _read_nested_value if parent_keys else read_value
        values = [read(word) for word in words]
        parent[key] = values[0] if len(values) == 1 else values


def _read_nested_value(word: str) -> Any:
    """Read the value of a key within a JSON object, where 8k is 8,000 and 8K is 8,192.

    Outside an object such a size stays a string, because vLLM's own parser reads it there.
    """
    size = _SIZE.fullmatch(word)
    if not size:
        return read_value(word)
    base = 1000 if size["unit"].islower() else 1024
    return int(float(size["number"]) * base ** _UNIT_POWERS[size["unit"].lower()])
