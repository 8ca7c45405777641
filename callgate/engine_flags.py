"""Flags that Callgate does not know are the engine's. They become `engine_args`, read as vLLM reads them."""

import json
import re
from collections.abc import Collection
from typing import Any

from callgate_router.errors import ConfigError

_FLAG = re.compile(r"(--?[A-Za-z][\w-]*)((?:\.[\w-]+)*)(?:=(.*))?", re.DOTALL)
_SHORT = {
    "-ac": "--attention-config",
    "-cc": "--compilation-config",
    "-dp": "--data-parallel-size",
    "-ep": "--enable-expert-parallel",
    "-O": "--optimization-level",
    "-q": "--quantization",
    "-sc": "--speculative-config",
}


def split_flags(words: list[str], own: Collection[str]) -> tuple[list[str], dict[str, Any]]:
    """The words that belong to the `own` flags, spelled with dashes, and the engine's arguments."""
    kept: list[str] = []
    passed: list[tuple[str, list[str]]] = []
    values = kept
    for word in words:
        flag = _FLAG.fullmatch(re.sub(r"^-O(?=\d)", "-O=", word))
        if not flag:
            values.append(word)
            continue
        name, path, value = _SHORT.get(flag[1], flag[1]).replace("_", "-"), flag[2], flag[3]
        if name in own and not path:
            kept.append(name if value is None else f"{name}={value}")
        else:
            passed.append((name.lstrip("-") + path, [] if value is None else [value]))
        values = passed[-1][1] if value is None and (path or name not in own) else kept
    arguments: dict[str, Any] = {}
    for name, given in passed:
        _assign(arguments, name, [read_value(word) for word in given])
    return kept, arguments


def read_value(word: str) -> Any:
    try:
        return json.loads(word)
    except ValueError as error:
        if word.lstrip().startswith("{"):
            raise ConfigError(f"{word} is not valid JSON: {error}") from None
        return word


def _assign(arguments: dict[str, Any], name: str, values: list[Any]) -> None:
    if not values:
        name, values = name.removeprefix("no-"), [not name.startswith("no-")]
    first, *rest = name.split(".")
    *parents, key = first.replace("-", "_"), *rest
    for parent in parents:
        arguments = arguments.setdefault(parent, {})
        if not isinstance(arguments, dict):
            raise ConfigError(f"--{name} sets a key of {parent}, which is not a JSON object")
    arguments[key] = values[0] if len(values) == 1 else values
