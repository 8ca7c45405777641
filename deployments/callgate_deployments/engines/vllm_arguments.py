"""A model's configuration as vLLM's own arguments.

They pass through vLLM's command-line parser, so that each means exactly what its flag means.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from pydantic import ValidationError
from vllm import AsyncEngineArgs

from callgate_deployments.engines import vllm_internals
from callgate_deployments.engines.arguments import check_names
from callgate_deployments.engines.vllm_connectors import connector_arguments
from callgate_router.config.schema import ModelConfig
from callgate_router.config.vllm_flags import as_flag
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.files import locate

# These tokenizer modes change only how vLLM's own front end would build prompts. Its engine cannot
# always load them, so it gets "hf" in their place.
_FRONT_END_MODES = ("slow", "cohere")
# The rest is for each process's CUDA context, which vLLM does not count.
_USABLE_GPU_MEMORY = 0.92


class _Parser(vllm_internals.FlexibleArgumentParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"vLLM: {message}")


def vllm_arguments(config: ModelConfig, is_prefiller: bool = False) -> Any:
    """vLLM's `AsyncEngineArgs` for a model. Raises `ConfigError` for what vLLM refuses."""
    parser = AsyncEngineArgs.add_cli_args(_Parser())
    actions = _actions_by_name(parser)
    check_names(config, actions)
    words = []
    derived = _from_model_keys(config) | connector_arguments(config, is_prefiller)
    for name, value in (derived | config.engine_args).items():
        if value is not None:
            words += _command_line_words(actions[name], name, value)
    parsed = parser.parse_args(words)
    with _as_config_errors():  # When offline, this looks for the model in the cache.
        arguments = AsyncEngineArgs.from_cli_args(parsed)
    arguments.structured_outputs_config = _with_xgrammar(arguments.structured_outputs_config)
    return arguments


def check_checkpoint(checkpoint: Checkpoint) -> None:
    """Have vLLM judge the model's files and the arguments together. It needs no weights."""
    arguments = _arguments_for(checkpoint)
    with _as_config_errors():
        model = arguments.create_model_config()
    if model.runner_type != "generate" and checkpoint.task == "generate":
        raise ConfigError(
            f"vLLM would run {model.model} for {model.runner_type}, which its files do not show: "
            "give --runner"
        )
    if checkpoint.config.prefill and checkpoint.task != "generate":
        raise ConfigError(
            f"`prefill` is for models that generate, and this one's task is to {checkpoint.task}"
        )
    heads = vllm_internals.attention_heads(model)
    if heads % arguments.tensor_parallel_size:
        raise ConfigError(
            f"tensor_parallel_size is {arguments.tensor_parallel_size}, "
            f"which does not divide the model's {heads} attention heads"
        )


def vllm_config(
    checkpoint: Checkpoint, is_prefiller: bool = False, kv_events: Any = None
) -> tuple[Any, Any]:
    """vLLM's arguments, and its whole `VllmConfig`.

    The configuration depends on the GPU, so this must be called where the engine runs.
    """
    arguments = _arguments_for(checkpoint, is_prefiller)
    if checkpoint.task == "generate" and arguments.enable_prefix_caching is not False:
        arguments.kv_events_config = arguments.kv_events_config or kv_events
    if arguments.max_num_seqs:  # vLLM refuses more sequences than a step has tokens.
        default_tokens = vllm_internals.default_batched_tokens(arguments)
        step_tokens = arguments.max_num_batched_tokens or default_tokens
        arguments.max_num_seqs = min(arguments.max_num_seqs, step_tokens)
    return arguments, arguments.create_engine_config(vllm_internals.AS_VLLM_SERVE)


def _arguments_for(checkpoint: Checkpoint, is_prefiller: bool = False) -> Any:
    config = checkpoint.config
    if checkpoint.mistral_file:  # Grammars need vLLM to have the same vocabulary as the router.
        config = config.model_copy(update={"tokenizer_mode": "mistral"})
    arguments = vllm_arguments(config, is_prefiller)
    if checkpoint.task != "generate":
        arguments.runner = "pooling"

    def local_folder(repository: str) -> str:
        """Given a name, vLLM would look for the model's commit in this other repository too."""
        return str(locate(repository, None, token=arguments.hf_token))

    if arguments.hf_config_path:
        arguments.hf_config_path = local_folder(arguments.hf_config_path)
    if arguments.generation_config not in ("auto", "vllm"):
        arguments.generation_config = local_folder(arguments.generation_config)
    return arguments


def _actions_by_name(parser: Any) -> dict[str, argparse.Action]:
    """The parser's long flags, by their names in `engine_args`."""
    return {
        flag.removeprefix("--").replace("-", "_"): action
        for action in vllm_internals.parser_actions(parser)
        for flag in action.option_strings
        if flag.startswith("--") and action.dest != "help"
    }


def _from_model_keys(config: ModelConfig) -> dict[str, Any]:
    """The arguments of vLLM that are keys of the model in Callgate's configuration."""
    mode = config.tokenizer_mode
    return {
        "model": config.model,
        "revision": config.revision,
        "tokenizer": config.tokenizer,
        "tokenizer_mode": "hf" if mode in _FRONT_END_MODES else mode,
        "trust_remote_code": config.trust_remote_code,
        "served_model_name": None if config.names == (config.model,) else list(config.names),
        "max_num_seqs": config.max_running_requests,
        "tensor_parallel_size": config.tensor_parallel_size,
        "pipeline_parallel_size": config.pipeline_parallel_size,
        "data_parallel_size": config.data_parallel_size,
        "distributed_executor_backend": _executor(config),
        "gpu_memory_utilization": _share_of_gpu_memory(config),
    } | _adapter_defaults(config)


def _adapter_defaults(config: ModelConfig) -> dict[str, int]:
    """vLLM's default is one adapter in a step, so each would wait for all requests of another."""
    if not config.engine_args.get("enable_lora"):
        return {}
    in_memory = config.engine_args.get("max_cpu_loras")
    in_a_step = config.engine_args.get("max_loras")
    return {
        "max_loras": min(4, in_memory) if isinstance(in_memory, int) else 4,
        "max_cpu_loras": max(16, in_a_step) if isinstance(in_a_step, int) else 16,
    }


def _share_of_gpu_memory(config: ModelConfig) -> float | None:
    """Ray does not enforce a fraction of a GPU, and by default vLLM takes all of its memory."""
    if not config.gpus_per_worker or not config.shares_a_gpu:
        return None
    return round(_USABLE_GPU_MEMORY * config.gpus_per_worker, 4)


def _executor(config: ModelConfig) -> str | None:
    if config.has_ray_workers:
        return "ray"  # It starts its workers in the replica's placement group.
    return "mp" if config.workers > config.data_parallel_size else None


def _command_line_words(action: argparse.Action, name: str, value: object) -> list[str]:
    flag = as_flag(name)
    if value is True:
        return [flag]
    if value is False:
        # A switch's other long flag is its opposite. A switch that has none is off by default.
        long_flags = [option for option in action.option_strings if option.startswith("--")]
        return [option for option in long_flags if option != flag][:1]
    values = value if isinstance(value, list) and action.nargs in ("+", "*") else [value]
    return [flag, *(item if isinstance(item, str) else json.dumps(item) for item in values)]


def _with_xgrammar(structured_outputs: Any) -> Any:
    if structured_outputs.backend not in ("auto", "xgrammar"):
        raise ConfigError(
            "structured_outputs_config: Callgate's grammars need the xgrammar backend"
        )
    # With a reasoning parser, vLLM would apply a grammar only after the reasoning. Callgate's
    # grammars describe the reasoning too.
    return replace(structured_outputs, backend="xgrammar", reasoning_parser="")


@contextmanager
def _as_config_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ConfigError(f"vLLM: {problem}") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"vLLM: {error}") from None
