"""This module reads the YAML file of `vllm serve --config`, whose keys are flags without dashes.

`callgate serve --config` takes both that file and Callgate's own, so it also tells the two apart.
"""

import json
from pathlib import Path

from callgate_parsers.core.spelling import suggest
from callgate_router.config.loading import load_yaml
from callgate_router.config.schema import Config
from callgate_router.core.errors import ConfigError


def vllm_file_words(path: Path, has_model: bool) -> list[str] | None:
    """Return the file as the words of a command line, or None if it is Callgate's configuration.

    `has_model` says whether the command line names a model.
    """
    if not has_model and not path.is_file():
        return None  # It may be a pipe, which can be read only once. Leave that to `load_config`.
    document = load_yaml(path)
    if not isinstance(document, dict) or _is_callgate_config(document):
        return None
    if not has_model:
        if not document:
            return None
        if "model" not in document:
            raise ConfigError(
                f"{path} has no `models`. If it is a file of vLLM's flags, "
                "give MODEL before --config"
            )
    if "config" in document:
        raise ConfigError(f"{path}: one file cannot name another with `config`")

    words = []
    for key, value in document.items():
        words += _flag_words(str(key).lstrip("-"), value)
    return words


def _is_callgate_config(document: dict[object, object]) -> bool:
    """Return whether it has any of Callgate's top-level keys.

    A list under a misspelling of `models` counts too, so that the error is about the spelling.
    """
    has_misspelt_models = any(
        suggest(str(key), ["models"]) and isinstance(value, list) for key, value in document.items()
    )
    return has_misspelt_models or any(key in Config.model_fields for key in document)


def _flag_words(name: str, value: object) -> list[str]:
    """Return the words that give the flag `name` this value on a command line."""
    # vLLM reads YAML 1.1, in which yes, no, on and off are booleans. Here they arrive as strings.
    match value:
        case None | []:
            return []
        case True | "yes" | "Yes" | "on" | "On":
            return [f"--{name}"]
        case False | "no" | "No" | "off" | "Off":
            return [] if name.startswith(("no-", "no_")) else [f"--no-{name}"]
        case list():
            return [f"--{name}", *map(_value_word, value)]
        case _:
            return [f"--{name}={_value_word(value)}"]


def _value_word(value: object) -> str:
    return json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
