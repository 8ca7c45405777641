"""`main` finds the subcommand that the command line names, and runs it.

A subcommand's module has a `SUMMARY` for the help, and `run(words)`, which takes the rest of the
command line and returns the exit status.
"""

import argparse
import logging
import sys
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from callgate.cli.admin_client import AdminError
from callgate_parsers.core.spelling import suggest
from callgate_router.core.errors import ConfigError

_COMMANDS = ("serve", "check", "batch", "keys", "status", "usage", "inspect")
_EXIT_BAD_USAGE = 2  # The status that argparse gives for a bad flag.


def main(argv: list[str] | None = None) -> int:
    """Run the `callgate` command, and return its exit status."""
    words = sys.argv[1:] if argv is None else argv
    if not words or words[0].startswith("-"):
        _parser().parse_args(words)  # This prints the help, the version or an error, and exits.
    command, *command_words = words
    if command not in _COMMANDS:
        _parser().error(f"unknown command {command!r}{suggest(command, _COMMANDS)}")

    logging.basicConfig(format="callgate: %(message)s")
    try:
        exit_status: int = _module_of(command).run(command_words)
    except ConfigError as error:
        print(f"callgate: {error}", file=sys.stderr)
        return _EXIT_BAD_USAGE
    except AdminError as error:
        print(f"callgate: {error}", file=sys.stderr)
        return 1
    return exit_status


def _module_of(command: str) -> ModuleType:
    """Import one subcommand's module. Importing them all would take half a second more."""
    return import_module(f"{__package__}.{command}")


def _parser() -> argparse.ArgumentParser:
    """Return a parser that lists the subcommands. Each of them parses its own flags."""
    parser = argparse.ArgumentParser(
        prog="callgate", description="Serve open language models to agents."
    )
    parser.add_argument("--version", action="version", version=version("callgate"))
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _COMMANDS:
        subcommands.add_parser(name, help=_module_of(name).SUMMARY)
    return parser
