"""These are the flags that describe one model, which `serve`, `batch` and `check` share.

`config_from_flags` turns what was read of them into a configuration.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from callgate.cli.flags.engine import read_value
from callgate.cli.flags.reading import flag_of_key
from callgate_parsers.core.spelling import suggest
from callgate_parsers.formats.registry import format_names
from callgate_router.config.loading import load_config, parse_config
from callgate_router.config.schema import Config
from callgate_router.core.errors import ConfigError

ENGINE_FLAGS_HELP = (
    "Any other flag, such as --max-model-len, goes to the engine and means what it means to vLLM."
)
# These switch on in vLLM what Callgate always does. They are accepted so that its commands work.
_ALWAYS_ON = (
    "--enable-auto-tool-choice",
    "--enable-prompt-tokens-details",
)


def add_prompt_flags(add: Callable[..., Any]) -> None:
    """Declare the flags for the tokenizer, the chat template and the parsers.

    `add` is a parser's `add_argument`.
    """
    add("--revision", help="a branch, tag or commit on the hub")
    add("--tokenizer", metavar="SOURCE", help="a hub name or folder to take the tokenizer from")
    add(
        "--tokenizer-mode",
        type=str.lower,
        metavar="MODE",
        help="as in vLLM: auto, hf, mistral, deepseek_v32 and so on",
    )
    add(
        "--trust-remote-code",
        action=argparse.BooleanOptionalAction,
        help="run the model's own Python code",
    )
    add("--chat-template", metavar="FILE", help="a template to use in place of the model's")
    add(
        "--default-chat-template-kwargs",
        type=read_value,
        metavar="JSON",
        help="variables for the template",
    )
    add(
        "--allow-control-tokens",
        action=argparse.BooleanOptionalAction,
        help="let a client's text spell control tokens",
    )
    add(
        "--prompt-cache-mb",
        type=float,
        metavar="MB",
        help="memory for the ids of text seen before; default: 128",
    )
    parser_names = ", ".join(format_names())
    add(
        "--tool-call-parser",
        metavar="NAME",
        help=f"default: the format that the template shows. Or one of: {parser_names}",
    )
    add("--tool-parser-plugin", metavar="FILE", help="Python that registers more formats")
    add("--reasoning-parser", metavar="NAME", help="accepted, and never needed")


def add_engine_flags(add: Callable[..., Any]) -> None:
    """Declare the flags for running a model, which `serve` and `batch` take.

    `add` is a parser's `add_argument`. vLLM's other flags need no declaration: see `read_flags`.
    """
    add("--config", type=Path, metavar="FILE", help="a YAML file that describes the models")
    add(
        "--served-model-name",
        nargs="+",
        metavar="NAME",
        help="the model's name in requests, then its aliases",
    )
    add(
        "--strict-tools",
        action=argparse.BooleanOptionalAction,
        help="hold every call to the model's format and its tool's schema while decoding",
    )
    add(
        "--exact-history",
        action=argparse.BooleanOptionalAction,
        help="when a reply is sent back, put the very tokens that were generated in the prompt",
    )
    add(
        "--price",
        type=read_value,
        metavar="JSON",
        help='for a million tokens, as in {"input": 0.3, "cached_input": 0.03, "output": 1.2}',
    )
    add(
        "--lower-max-tokens",
        action=argparse.BooleanOptionalAction,
        help="lower a max_tokens that does not fit the context, rather than refuse it",
    )
    add(
        "--allowed-media-domains",
        nargs="+",
        metavar="HOST",
        help="the hosts from which images may be fetched by URL; default: none",
    )
    add(
        "--lora-modules",
        dest="adapters",
        nargs="+",
        action="extend",
        type=_read_adapter,
        metavar="NAME=PATH",
        help="LoRA adapters, each from a folder or the hub",
    )
    add("--adapter-dir", metavar="DIR", help="where replicas keep their copies of adapters")
    add(
        "--max-running-requests",
        type=int,
        metavar="N",
        help="the same as --max-num-seqs; the rest wait",
    )
    add(
        "--max-grammar-step-ms",
        type=float,
        metavar="MS",
        help="what a tenant's grammars may add to each step of the engine; default: 50",
    )
    add(
        "--engine",
        metavar="vllm|transformers|replay",
        help="default: vllm where it has a device, else transformers",
    )
    add("--replay", metavar="FILE", help="the replay engine's script")
    add(
        "--replay-step-ms",
        type=float,
        metavar="MS",
        help="the replay engine's time for a token; default: 20",
    )
    add("--replay-cache-tokens", type=int, metavar="N", help="the size of its modelled cache")
    add("--replay-host-cache-tokens", type=int, metavar="N", help="and of that cache's host tier")
    add(
        "--replay-prefill-tokens-per-s",
        type=float,
        metavar="N",
        help="how fast it reads uncached tokens; default: at once",
    )
    add(
        "--host-cache-gb",
        type=float,
        metavar="GIB",
        help="host memory for a second tier of each replica's KV cache",
    )
    add("--routing", metavar="cost|hash", help="how a replica is chosen; default: cost")
    add(
        "--max-session-hold-s",
        type=float,
        metavar="S",
        help="how long a new session may wait for room in a full cache; default: 120",
    )
    add(
        "--prefill",
        type=read_value,
        metavar="JSON",
        help='replicas that only read long prompts, as in {"replicas": 1}',
    )
    add("--tensor-parallel-size", "-tp", type=int, metavar="N")
    add("--pipeline-parallel-size", "-pp", type=int, metavar="N")
    add(
        "--data-parallel-size",
        "-dp",
        type=int,
        metavar="N",
        help="within each replica, on one node",
    )
    add(
        "--env-vars",
        type=read_value,
        metavar="JSON",
        help="environment variables for the model's engine",
    )
    add(*_ALWAYS_ON, dest="always_on", action="store_true", help="accepted; these always hold")


def _read_adapter(word: str) -> dict[str, Any]:
    """Read NAME=PATH, or vLLM's other form, a JSON object."""
    if word.lstrip().startswith("{"):
        keys: dict[str, Any] = read_value(word)
        keys.pop("base_model_name", None)  # vLLM only shows it in the list of models.
        return keys
    name, equals, path = word.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{word!r} is not NAME=PATH")
    return {"name": name, "path": path}


def config_from_flags(
    options: dict[str, Any], engine_args: dict[str, Any], allowed_with_file: list[str]
) -> Config:
    """Return the configuration in the `--config` file, or else that of the one model in the flags.

    A model's flags cannot be combined with a file. `allowed_with_file` lists the command's flags
    that can, so that the error can suggest one for a misspelt flag.
    """
    model_keys = options.copy()
    config_file = model_keys.pop("config", None)
    if config_file:
        _refuse_model_flags([*model_keys, *engine_args], allowed_with_file)
        return load_config(config_file)

    if "model" not in model_keys:
        raise ConfigError("give a MODEL, before any flags for the engine, or --config FILE")
    name, *aliases = model_keys.pop("served_model_name", [model_keys["model"]])
    model_keys |= {"name": name, "aliases": aliases, "engine_args": engine_args}
    return parse_config({"models": [model_keys]})


def _refuse_model_flags(keys: list[str], allowed_with_file: list[str]) -> None:
    """Raise `ConfigError` for the first of the keys, which were given beside `--config`."""
    if not keys:
        return
    flag = "MODEL" if keys[0] == "model" else flag_of_key(keys[0])
    raise ConfigError(
        f"{flag} cannot be combined with --config, whose file describes the models"
        f"{suggest(flag, allowed_with_file)}"
    )
