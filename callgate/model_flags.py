"""The flags that describe one model. Every command that takes a model has them."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from callgate.engine_flags import read_value, split_flags
from callgate_parsers.registry import format_names
from callgate_router.config.loading import load_config, parse_config
from callgate_router.config.schema import Config
from callgate_router.errors import ConfigError, suggest

# vLLM needs these to be asked for. Here they always hold.
_ALWAYS_ON = (
    "--enable-auto-tool-choice",
    "--enable-prompt-tokens-details",
    "--disable-log-requests",
    "--disable-uvicorn-access-log",
)


def command_parser(command: str, usage: str, description: str, epilog: str | None = None) -> argparse.ArgumentParser:
    """A flag that is not given is absent, so that the configuration's own default holds."""
    return argparse.ArgumentParser(
        f"callgate {command}", usage, description, epilog, argument_default=argparse.SUPPRESS, allow_abbrev=False
    )


def add_prompt_flags(add: Callable[..., Any]) -> None:
    add("--revision", help="a branch, tag or commit on the hub")
    add("--tokenizer", metavar="SOURCE", help="a hub name or folder to take the tokenizer from")
    add("--tokenizer-mode", metavar="auto|hf|mistral", help="default: mistral if the model has Mistral's files")
    add("--trust-remote-code", action=argparse.BooleanOptionalAction, help="run the model's own Python code")
    add("--chat-template", metavar="FILE", help="a template to use in place of the model's")
    add("--default-chat-template-kwargs", type=read_value, metavar="JSON", help="variables for the template")
    add("--allow-control-tokens", action="store_true", help="let a client's text spell control tokens")
    add("--prompt-cache-mb", type=float, metavar="MB", help="memory for the ids of text seen before; default: 128")
    names = ", ".join(format_names())
    add("--tool-call-parser", metavar="NAME", help=f"default: the format that the template shows. Or one of: {names}")
    add("--tool-parser-plugin", metavar="FILE", help="Python that registers more formats")
    add("--reasoning-parser", metavar="NAME", help="accepted, and never needed")


def add_engine_flags(add: Callable[..., Any]) -> None:
    add("--config", type=Path, metavar="FILE", help="a YAML file that describes the models")
    add("--served-model-name", nargs="+", metavar="NAME", help="the model's name in requests, then its aliases")
    add("--max-running-requests", type=int, metavar="N", help="per replica; the rest wait")
    add("--engine", metavar="vllm|transformers|replay", help="default: vllm where it has a device, else transformers")
    add("--replay", metavar="FILE", help="the replay engine's script")
    add("--replay-step-ms", type=float, metavar="MS", help="the replay engine's time for a token; default: 20")
    add("--tensor-parallel-size", "-tp", type=int, metavar="N")
    add("--pipeline-parallel-size", "-pp", type=int, metavar="N")
    add(*_ALWAYS_ON, dest="always_on", action="store_true", help="accepted; these always hold")


def read_flags(parser: argparse.ArgumentParser, words: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The command's own flags, and the others, which are the engine's."""
    own, engine_args = split_flags(words, parser._option_string_actions)
    given = vars(parser.parse_args(own))
    given.pop("always_on", None)
    return given, engine_args


def config_of(given: dict[str, Any], engine_args: dict[str, Any], others: list[str]) -> Config:
    """`others` are the command's flags that can be combined with a file."""
    keys = given.copy()
    if file := keys.pop("config", None):
        for name in [*keys, *engine_args]:
            flag = "MODEL" if name == "model" else "--" + name.replace("_", "-")
            raise ConfigError(
                f"{flag} cannot be combined with --config, whose file describes the models{suggest(flag, others)}"
            )
        return load_config(file)
    if "model" not in keys:
        raise ConfigError("give a MODEL, before any flags for the engine, or --config FILE")
    name, *aliases = keys.pop("served_model_name", [keys["model"]])
    return parse_config({"models": [keys | {"name": name, "aliases": aliases, "engine_args": engine_args}]})
