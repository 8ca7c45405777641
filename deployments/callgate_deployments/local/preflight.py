"""All that can fail before any weights load, the quickest first."""

import os

from ray._private.accelerators import get_accelerator_manager_for_resource

from callgate_deployments.engines import engine_class
from callgate_deployments.engines.choice import with_engine
from callgate_router.checkpoint import locate
from callgate_router.config.schema import Config, ModelConfig
from callgate_router.errors import ConfigError
from callgate_router.formats.report import summary
from callgate_router.logs import log_as_json
from callgate_router.model import Model
from callgate_router.tenants.directory import Directory
from callgate_router.tenants.usage_log import UsageLog
from callgate_router.tracing import Tracer


def preflight(config: Config) -> Config:
    """Check the configuration, download what it names, and return it with every engine chosen."""
    Directory(config)  # These fail for a file that they cannot use, or a missing package.
    UsageLog(config.usage_log)
    log_as_json(config.json_log)
    if config.otlp_endpoint:
        Tracer(config.otlp_endpoint)
    gpus = _gpu_count()
    models = tuple(with_engine(model, gpus > 0) for model in config.models)
    for model in models:
        engine_class(model).check_config(model)
    needed = sum((model.gpus_per_worker or 0) * model.workers * max(model.replicas.min, 1) for model in models)
    if needed > gpus:
        raise ConfigError(f"the models need {needed:g} GPUs, and this machine has {gpus}")
    for model in models:
        print(f"Reading the tokenizer and template of {model.model}")
        chat = Model(model).chat
        print(summary(chat.agreement) if chat else "There is no chat template, so only /v1/completions will work.")
    for model in filter(_downloads_weights, models):
        print(f"Fetching the weights of {model.model}")
        locate(model.model, model.revision, ["*.safetensors"])
    return config.model_copy(update={"models": models})


def _gpu_count() -> int:
    accelerator = get_accelerator_manager_for_resource("GPU")
    count: int = accelerator.get_current_node_num_accelerators()
    visible = accelerator.get_current_process_visible_accelerator_ids()
    return count if visible is None else min(count, len(visible))


def _downloads_weights(model: ModelConfig) -> bool:
    """Whether the engine would fetch the usual files to the usual place, where nobody would see its progress."""
    unusual = model.engine_args.keys() & {"load_format", "download_dir"}
    return model.engine != "replay" and not unusual and not os.path.isdir(model.model)
