"""The `callgate` command."""

import argparse
import logging
import sys
from importlib.metadata import version

from callgate import batch_command, check_command, keys_command, serve_command, status_command
from callgate_router.errors import ConfigError, suggest

_COMMANDS = {
    "serve": serve_command,
    "check": check_command,
    "batch": batch_command,
    "keys": keys_command,
    "status": status_command,
}


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="callgate", description="Serve open language models to agents.")
    parser.add_argument("--version", action="version", version=version("callgate"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        commands.add_parser(name, help=module.SUMMARY)
    if not words or words[0].startswith("-"):
        parser.parse_args(words)
    if words[0] not in _COMMANDS:
        parser.error(f"unknown command {words[0]!r}{suggest(words[0], _COMMANDS)}")
    logging.basicConfig(format="callgate: %(message)s")
    try:
        status: int = _COMMANDS[words[0]].run(words[1:])
    except ConfigError as error:
        print(f"callgate: {error}", file=sys.stderr)
        return 2
    return status
