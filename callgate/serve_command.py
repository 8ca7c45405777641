"""`callgate serve`: flags or a file become a configuration, which is served on this machine."""

import argparse
import os
from pathlib import Path
from typing import Any

from callgate.engine_flags import split_flags
from callgate.model_flags import add_engine_flags, add_prompt_flags, command_parser
from callgate_deployments.local.supervisor import Launch, supervise
from callgate_router.config.loading import load_config, parse_config
from callgate_router.config.schema import Config
from callgate_router.errors import ConfigError, suggest

SUMMARY = "serve models on this machine"

# vLLM needs these to be asked for. Here they always hold.
_ALWAYS_ON = (
    "--enable-auto-tool-choice",
    "--enable-prompt-tokens-details",
    "--disable-log-requests",
    "--disable-uvicorn-access-log",
)


def run(words: list[str]) -> int:
    return supervise(read_launch(words))


def read_launch(words: list[str]) -> Launch:
    parser = _parser()
    flags = tuple(parser._option_string_actions)
    own, engine_args = split_flags(words, flags)
    given = vars(parser.parse_args(own))
    host, port, file = given.pop("host"), given.pop("port"), given.pop("config", None)
    keys = given.pop("api_key", None) or os.environ.get("VLLM_API_KEY") or []
    given.pop("always_on", None)
    if not file:
        return Launch(parse_config({"models": [_model(given, engine_args)], "api_keys": keys}), host, port, flags)
    for name in [*given, *engine_args]:
        flag = "MODEL" if name == "source" else "--" + name.replace("_", "-")
        hint = suggest(flag, ["--host", "--port", "--api-key"])
        raise ConfigError(f"{flag} cannot be combined with --config, whose file describes the models{hint}")
    return Launch(_with_keys(load_config(file), keys), host, port)


def _model(given: dict[str, Any], engine_args: dict[str, Any]) -> dict[str, Any]:
    if "source" in given and given.setdefault("model", given["source"]) != given.pop("source"):
        raise ConfigError("the model is given twice, as MODEL and with --model")
    if "model" not in given:
        raise ConfigError("give a MODEL, before any flags for the engine, or --config FILE")
    name, *aliases = given.pop("served_model_name", [given["model"]])
    return given | {"name": name, "aliases": aliases, "engine_args": engine_args}


def _with_keys(config: Config, keys: str | list[str]) -> Config:
    more = Config(models=config.models, api_keys=keys).api_keys  # type: ignore[arg-type]
    return config.model_copy(update={"api_keys": config.api_keys + more})


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "serve",
        usage="%(prog)s MODEL [flags]\n       %(prog)s --config FILE [--host HOST] [--port PORT]",
        description="Serve models on this machine. Dashes and underscores in flags are the same.",
        epilog="Any other flag, such as --max-model-len, goes to the engine and means what it means to vLLM.",
    )
    add = parser.add_argument
    add("source", nargs="?", metavar="MODEL", help="a name on the model hub, or a folder")
    add("--model", help=argparse.SUPPRESS)
    add("--config", type=Path, metavar="FILE", help="a YAML file that describes the models")
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=_port, default=8000, help="default: %(default)s")
    add("--api-key", nargs="+", action="extend", metavar="KEY", help="require one of these keys")
    add("--served-model-name", nargs="+", metavar="NAME", help="the model's name in requests, then its aliases")
    add("--replicas", type=int, metavar="N", help="how many engine replicas run")
    add_engine_flags(add)
    add_prompt_flags(add)
    add(*_ALWAYS_ON, dest="always_on", action="store_true", help="accepted; these always hold")
    return parser


def _port(word: str) -> int:
    if not word.isdecimal() or not 0 < int(word) < 2**16:
        raise argparse.ArgumentTypeError(f"{word!r} is not a port from 1 to 65535")
    return int(word)
