"""The flags that describe one model. Every command that takes a model has them."""

import argparse
from collections.abc import Callable
from typing import Any

from callgate.engine_flags import read_value
from callgate_parsers.registry import format_names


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
    add("--max-running-requests", type=int, metavar="N", help="per replica; the rest wait")
    add("--engine", metavar="vllm|transformers|replay", help="default: vllm where it has a device, else transformers")
    add("--replay", metavar="FILE", help="the replay engine's script")
    add("--replay-step-ms", type=float, metavar="MS", help="the replay engine's time for a token; default: 20")
    add("--tensor-parallel-size", "-tp", type=int, metavar="N")
    add("--pipeline-parallel-size", "-pp", type=int, metavar="N")
