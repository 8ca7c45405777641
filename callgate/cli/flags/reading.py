"""Reading a command line in which any unknown flag is the engine's.

A command makes its parser with `command_parser`, adds the groups of flags that it takes, and then
calls `read_flags`.
"""

import argparse
from typing import Any

from callgate.cli.flags.engine import split_flags
from callgate_router.config.vllm_flags import as_flag


def command_parser(
    command: str, usage: str, description: str, epilog: str | None = None
) -> argparse.ArgumentParser:
    """Return a parser for `callgate COMMAND`, with no flags yet.

    A flag that is not given is absent from its result, so the configuration's own default holds.
    """
    return argparse.ArgumentParser(
        prog=f"callgate {command}",
        usage=usage,
        description=description,
        epilog=epilog,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )


def read_flags(
    parser: argparse.ArgumentParser, words: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the command's own options and the engine's arguments, each as a dict by key.

    Every flag that `parser` does not know is taken to be the engine's.
    """
    own_words, engine_args = split_flags(words, own_flags=flag_names(parser))
    options = vars(parser.parse_args(own_words))
    options.pop("always_on", None)
    return options, engine_args


def flag_names(parser: argparse.ArgumentParser) -> tuple[str, ...]:
    """Return every spelling of the parser's flags, such as `--output` and `-o`."""
    return tuple(parser._option_string_actions)  # argparse has no public way to list them.


def flag_of_key(key: str) -> str:
    """Return the flag that sets a key, such as `--chat-template` for `chat_template`."""
    return "--lora-modules" if key == "adapters" else as_flag(key)
