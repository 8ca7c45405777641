"""The checks that come before any weights load, the quickest first.

`callgate serve` and `callgate check --config` both run them.
"""

import os
import threading
from contextlib import closing, suppress
from pathlib import Path

from callgate_deployments.engines.env_vars import env_vars_of
from callgate_deployments.engines.selection import engine_class
from callgate_deployments.local.processes import starting_processes
from callgate_router.accounting.tracing import Tracer
from callgate_router.config.schema import Config, ModelConfig
from callgate_router.core.errors import ConfigError
from callgate_router.http.tls import Certificate
from callgate_router.models.files import locate
from callgate_router.models.formats.report import summary
from callgate_router.models.loading import load_beside_others
from callgate_router.models.model import Model
from callgate_router.models.revisions import pin_revisions
from callgate_router.storage.database import Database, DatabaseUnavailable
from callgate_router.tenants.directory import TenantDirectory

_environment = threading.Lock()  # A model's variables are set for the whole process.


def check_settings(config: Config) -> None:
    """Check all but the models themselves."""
    # Making each of these fails for a file that it cannot use, or for a missing package.
    TenantDirectory(config, config.served_names)
    if config.router.tls:
        Certificate(config.router.tls)
    if config.otlp_endpoint:
        Tracer(config.otlp_endpoint)
    Database(config.database_url)
    _check_writable("usage_log", config.usage_log)
    _check_writable("json_log", config.json_log)


def prepare_database(config: Config) -> None:
    """Migrate the database, or refuse a newer schema. One that is down is only reported."""
    if config.database_url:
        with closing(Database(config.database_url)) as database, suppress(DatabaseUnavailable):
            database.prepare()


def check_engine(model: ModelConfig) -> None:
    """Check what needs no download."""
    with _environment:
        engine_class(model).check_config(model)


def load_model(config: ModelConfig) -> Model:
    """Load a model without its weights, and print what was found out about its tool calls."""
    print(f"Reading the tokenizer and template of {config.model}")
    model = load_beside_others(pin_revisions(config))
    if config.engine == "vllm":
        from callgate_deployments.engines.vllm_arguments import check_checkpoint

        with starting_processes, _environment, env_vars_of(config):
            check_checkpoint(model.checkpoint)
    if model.chat:
        print(summary(model.chat.resolved_format))
        if model.checkpoint.has_vision:
            print("It sees images." if model.vision else "Its prompts will show no images.")
    elif model.pooler:
        print(f"Its task is to {model.task}, with inputs of up to {model.context_length} tokens.")
    else:
        print("There is no chat template, so only /v1/completions will work.")
    return model


def fetch_weights(model: ModelConfig) -> None:
    """Download a model's weights here, where the user sees the progress, and not in its engine.

    An engine that is told to use other files, or another folder, still fetches them itself.
    """
    uses_other_files = model.engine_args.keys() & {"load_format", "download_dir"}
    if model.engine == "replay" or uses_other_files or os.path.isdir(model.model):
        return
    print(f"Fetching the weights of {model.model}")
    locate(model.model, model.revision, ["*.safetensors"], token=model.hub_token)


def _check_writable(key: str, path: str | None) -> None:
    """Try to append to the file that the configuration's `key` names, and leave no new file."""
    if not path:
        return
    is_new = not os.path.lexists(path)
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o640))
    except OSError as error:
        raise ConfigError(f"{key}: cannot write {path}: {error.strerror}") from None
    if is_new:
        Path(path).unlink()
