"""Reads the file of tenants and keys, which routers follow while they run."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from callgate_router.config.access import AccessConfig
from callgate_router.config.adapters import adapter_names_of_entry
from callgate_router.config.loading import (
    errors_naming_file,
    names_of_entry,
    validate,
)
from callgate_router.config.schema import ClusterConfig, Config
from callgate_router.config.section import respell_keys
from callgate_router.config.slips import check_for_slips
from callgate_router.config.yaml_files import parse_as_written, parse_yaml


def load_access(config: ClusterConfig, text: bytes, served_names: Collection[str]) -> AccessConfig:
    """Return the tenants and keys of `config`, together with those in its `tenants_file`.

    `text` is that file's content. It may be a whole configuration, whose other keys are ignored.
    Besides the `served_names`, tenants may then list the models and routes that only the file has,
    since the file can change before the routers have heard of them.
    """
    with errors_naming_file(Path(config.tenants_file or "")):
        data = parse_yaml(text)
        upcoming_names = []
        if isinstance(data, dict):
            upcoming_names = _declared_names(data)
            ignored = Config.model_fields.keys() - AccessConfig.model_fields.keys()
            data = {key: value for key, value in respell_keys(data).items() if key not in ignored}
        from_file = validate(AccessConfig, data, folders=[])
        other_keys = {key: getattr(config, key) for key in AccessConfig.model_fields}
        check_for_slips(parse_as_written(text), other_keys, text)
        merged = {key: value + getattr(from_file, key) for key, value in other_keys.items()}
        access = validate(AccessConfig, merged, folders=[])
        access.check_models([*upcoming_names, *served_names])
        if not config.database_url:
            if config.capture:
                raise ValueError("capture, which --enable-log-requests sets, needs a `database`")
            access.check_needs_no_database()
        return access


def _declared_names(keys: dict[Any, Any]) -> list[str]:
    """Return the names of the models, adapters and routes in an unvalidated configuration."""
    if "models" not in keys:
        return []
    models, routes = keys["models"], keys.get("routes")
    if not (models and isinstance(models, list) and all(isinstance(each, dict) for each in models)):
        raise ValueError(
            "models, at the top level, must be a list of mappings: a tenant's list must be indented"
        )
    entries = models + (routes if isinstance(routes, list) else [])
    mappings = [entry for entry in entries if isinstance(entry, dict)]
    return [
        name for each in mappings for name in names_of_entry(each) + adapter_names_of_entry(each)
    ]
