"""Reads and validates a configuration. Every mistake is a `ConfigError` that names the key."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from callgate_router.config.database import sqlite_path, sqlite_url
from callgate_router.config.files import absolute_path, find_path
from callgate_router.config.model import ModelConfig
from callgate_router.config.schema import ClusterConfig, Config
from callgate_router.config.section import Section
from callgate_router.config.slips import check_for_slips
from callgate_router.config.yaml_files import YamlError, parse_as_written, parse_yaml
from callgate_router.core.errors import ConfigError

SectionT = TypeVar("SectionT", bound=Section)
ConfigT = TypeVar("ConfigT", bound=ClusterConfig)

_FILE_KEYS = ("tenants_file", "usage_log", "json_log", "state_dir")  # They need not exist yet.
_CHECKPOINT_KEYS = ("model", "tokenizer")  # Each is a local path, or else a name on the hub.


def parse_config(data: object, folder: Path | None = None) -> Config:
    """Validate plain data, and make its paths absolute.

    A relative path is looked up in `folder` first, and then in the working directory.
    """
    folders = [folder, Path.cwd()] if folder else [Path.cwd()]
    config = _parse_top_level(Config, data, folders)
    models = tuple(_with_absolute_paths(model, folders) for model in config.models)
    return config.model_copy(update={"models": models})


def parse_model(data: object) -> ModelConfig:
    """Validate one entry of `models` by itself."""
    folders = [Path.cwd()]
    return _with_absolute_paths(validate(ModelConfig, data, folders), folders)


def load_config(path: Path) -> Config:
    """Read and validate a YAML file. Relative paths in it are looked up beside it first."""
    with errors_naming_file(path):
        text = path.read_bytes()
        config = parse_config(parse_yaml(text), path.parent)
        check_for_slips(parse_as_written(text), other_keys={}, text=text)
        return config


def parse_arguments(arguments: object) -> Config:
    """Validate a configuration that Ray Serve has read from YAML. There, None was a blank value."""
    config = parse_config(arguments)
    _check_arguments_for_slips(arguments)
    return config


def parse_cluster_arguments(arguments: object) -> ClusterConfig:
    """Validate the arguments of an application that has only routers."""
    config = _parse_top_level(ClusterConfig, arguments, [Path.cwd()])
    _check_arguments_for_slips(arguments)
    return config


def load_yaml(path: Path) -> object:
    """Read a YAML file as plain data. An empty file is an empty mapping."""
    with errors_naming_file(path):
        return parse_yaml(path.read_bytes())


def names_of_entry(entry: dict[Any, Any]) -> tuple[str, ...]:
    """Return the name and the aliases of a model or a route, even if its other keys are invalid."""
    aliases = entry.get("aliases") or []
    if not isinstance(aliases, list):
        aliases = [aliases]
    return (str(entry.get("name") or entry.get("model")), *map(str, aliases))


def _parse_top_level(kind: type[ConfigT], data: object, folders: list[Path]) -> ConfigT:
    config = validate(kind, data, folders)
    update = {}
    for key in _FILE_KEYS:
        if path := getattr(config, key):
            update[key] = str(absolute_path(path, folders[0]))
    if path := sqlite_path(config.database):
        update["database"] = sqlite_url(absolute_path(path, folders[0]))
    return config.model_copy(update=update)


def _check_arguments_for_slips(arguments: object) -> None:
    try:
        check_for_slips(arguments, other_keys={})
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _with_absolute_paths(model: ModelConfig, folders: list[Path]) -> ModelConfig:
    """Make the paths of the model's folders absolute if they exist here. Hub names stay."""

    def absolute(value: str) -> str:
        return str(find_path(value, folders) or value)

    update: dict[str, object] = {
        key: absolute(value) for key in _CHECKPOINT_KEYS if (value := getattr(model, key))
    }
    update["adapters"] = tuple(
        adapter.model_copy(update={"path": absolute(adapter.path)}) for adapter in model.adapters
    )
    return model.model_copy(update=update)


def validate(section: type[SectionT], data: object, folders: list[Path]) -> SectionT:
    """Validate one section. `folders` are where its relative paths are looked up."""
    try:
        return section.model_validate(data, context=folders)
    except ValidationError as error:
        raise ConfigError("\n".join(map(_describe_error, error.errors()))) from None


@contextmanager
def errors_naming_file(path: Path) -> Iterator[None]:
    """Turn any failure to read, parse or validate into a `ConfigError` that begins with `path`."""
    try:
        yield
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except YamlError as error:
        place = f"{path}, line {error.line}" if error.line else path
        raise ConfigError(f"{place}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}") from None


def _describe_error(error: ErrorDetails) -> str:
    """Return a line such as `models[0].name: PROBLEM`, in the terms of YAML and not of Python."""
    steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"]]
    key_path = "".join(steps).lstrip(".")
    match error["type"]:
        case "string_type" if isinstance(error["input"], int | float):
            problem = "must be text: put it in quotes"
        case "model_type":
            problem = "must be a mapping of keys to values"
        case "tuple_type":
            problem = "must be a list"
        case _:
            problem = error["msg"].removeprefix("Value error, ")
    return f"{key_path}: {problem}" if key_path else problem
