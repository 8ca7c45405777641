"""`engine_args` as vLLM's own arguments. They pass through its parser, so that each means what its flag means."""

import argparse
import json
from dataclasses import replace
from typing import Any, NoReturn

from vllm import AsyncEngineArgs
from vllm.utils.argparse_utils import FlexibleArgumentParser

from callgate_deployments.engines.arguments import check_names
from callgate_router.config.schema import ModelConfig
from callgate_router.errors import ConfigError

_REFUSED = {
    "data_parallel_size": "Callgate runs whole replicas: set `replicas`",
    "nnodes": "Ray spreads a replica over nodes: set `tensor_parallel_size` and `pipeline_parallel_size`",
    "served_model_name": "set the model's `name` and `aliases`",
}


class _Parser(FlexibleArgumentParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"vLLM: {message}")


def vllm_arguments(config: ModelConfig) -> Any:
    parser = AsyncEngineArgs.add_cli_args(_Parser())
    actions = {
        flag[2:].replace("-", "_"): action
        for action in parser._actions
        for flag in action.option_strings
        if flag.startswith("--") and action.dest != "help"
    }
    check_names(config, actions)
    for name, advice in _REFUSED.items():
        if config.engine_args.get(name, 1) != 1:
            raise ConfigError(f"{name} is not passed to vLLM; {advice}")
    given = {
        "model": config.model,
        "revision": config.revision,
        "tokenizer": config.tokenizer,
        "tokenizer_mode": config.tokenizer_mode,
        "trust_remote_code": config.trust_remote_code,
        "tensor_parallel_size": config.tensor_parallel_size,
        "pipeline_parallel_size": config.pipeline_parallel_size,
        # Ray's executor fills the replica's placement group. The CPU platform has none.
        "distributed_executor_backend": ("ray" if config.gpus_per_worker else "mp") if config.workers > 1 else None,
    } | config.engine_args
    words = [word for name, value in given.items() if value is not None for word in _words(actions[name], name, value)]
    arguments = AsyncEngineArgs.from_cli_args(parser.parse_args(words))
    if arguments.structured_outputs_config.backend not in ("auto", "xgrammar"):
        raise ConfigError("structured_outputs_config: Callgate's grammars need the xgrammar backend")
    arguments.structured_outputs_config = replace(arguments.structured_outputs_config, backend="xgrammar")
    return arguments


def _words(action: argparse.Action, name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if value is True:
        return [flag]
    if value is False:
        # The opposite of a switch begins with `--no-`, `--disable-` or `--enable-`. One that has none is off anyway.
        return [each for each in action.option_strings if each != flag and each.startswith("--")][:1]
    values = value if isinstance(value, list) and action.nargs in ("+", "*") else [value]
    return [flag, *(each if isinstance(each, str) else json.dumps(each) for each in values)]
