"""This package is the `callgate` command. Each subcommand has a module of its name."""

from callgate.cli.dispatch import main

__all__ = ["main"]
