"""`callgate serve` turns flags or a file into a configuration, and serves it on this machine."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from callgate.cli.flags.model import (
    ENGINE_FLAGS_HELP,
    add_engine_flags,
    add_prompt_flags,
    config_from_flags,
)
from callgate.cli.flags.reading import command_parser, flag_names, flag_of_key, read_flags
from callgate.cli.flags.server import (
    DEFAULT_HOST,
    DEFAULT_PORT,
    SERVER_KEYS,
    add_server_flags,
    with_server_flags,
)
from callgate.cli.flags.vllm_file import vllm_file_words
from callgate_deployments.local.config_file import ConfigFile
from callgate_deployments.local.supervisor import Launch, supervise, with_local_defaults
from callgate_router.config.access import AccessConfig
from callgate_router.config.schema import Config
from callgate_router.core.errors import ConfigError

SUMMARY = "serve models on this machine"


def run(words: list[str]) -> int:
    """Serve until a signal or a failure, and return the exit status."""
    return supervise(read_launch(words))


def read_launch(words: list[str]) -> Launch:
    """Return the configuration and the address that a command line asks for. Nothing is started."""
    parser = _parser()
    options, engine_args = _read_flags_and_vllm_file(parser, words)
    server_options = {key: options.pop(key) for key in SERVER_KEYS if key in options}
    read_config = partial(_read_config, options, engine_args, server_options)
    path = options.get("config")
    launch = Launch(
        config=read_config(),
        config_file=ConfigFile(path, read_config) if path and path.is_file() else None,
        host=server_options.get("host", DEFAULT_HOST),
        port=server_options.get("port", DEFAULT_PORT),
        proxy=server_options.get("proxy", False),
        flags=() if path else flag_names(parser),
    )
    if launch.proxy and launch.config.router.tls:
        raise ConfigError(
            "--proxy cannot be combined with TLS, since routers would not see the connections"
        )
    return launch


def _read_config(
    options: dict[str, Any], engine_args: dict[str, Any], server_options: dict[str, Any]
) -> Config:
    server_flags = [flag_of_key(key) for key in SERVER_KEYS]
    config = config_from_flags(options, engine_args, allowed_with_file=server_flags)
    path = options.get("config")
    if path and not config.tenants_file and path.is_file():
        config = _with_tenants_file(config, path)
    config = with_server_flags(config, server_options)
    return with_local_defaults(config, server_options.get("port", DEFAULT_PORT))


def _read_flags_and_vllm_file(
    parser: argparse.ArgumentParser, words: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what `read_flags` does, with the flags of a `--config` file in vLLM's format added.

    The command line overrides that file. A file in Callgate's format stays in the options, unread.
    """
    options, engine_args = read_flags(parser, words)
    if "positional_model" in options:
        model = options.pop("positional_model")
        if options.get("model", model) != model:
            raise ConfigError("the model is given twice, as MODEL and with --model")
        options["model"] = model

    if "config" not in options:
        return options, engine_args
    file_words = vllm_file_words(options["config"], has_model="model" in options)
    if file_words is None:
        return options, engine_args
    del options["config"]
    file_options, file_engine_args = read_flags(parser, file_words)
    return file_options | options, file_engine_args | engine_args


def _with_tenants_file(config: Config, config_file: Path) -> Config:
    """Make the configuration's own file its `tenants_file`, so that routers follow edits to it.

    The tenants and keys that were read from it are dropped, since the routers read them again.
    """
    no_tenants_or_keys = dict(AccessConfig())
    tenants_file = {"tenants_file": str(config_file.absolute())}
    return config.model_copy(update=no_tenants_or_keys | tenants_file)


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "serve",
        usage=(
            "%(prog)s MODEL [--config VLLM_FILE] [flags]\n"
            "       %(prog)s --config FILE [--host HOST] [--port PORT]"
        ),
        description="Serve models on this machine. Dashes and underscores in flags are the same.",
        epilog=ENGINE_FLAGS_HELP,
    )
    add = parser.add_argument
    add("positional_model", nargs="?", metavar="MODEL", help="a name on the model hub, or a folder")
    add("--model", help=argparse.SUPPRESS)
    add_server_flags(add)
    add("--replicas", type=int, metavar="N", help="how many engine replicas run")
    add_engine_flags(add)
    add_prompt_flags(add)
    return parser
