"""Reading a configuration, with errors that name the key."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from callgate_router.config.access import Access
from callgate_router.config.files import find
from callgate_router.config.schema import Config, ModelConfig
from callgate_router.config.section import Section, normal_keys
from callgate_router.errors import ConfigError

S = TypeVar("S", bound=Section)
_FILE_KEYS = ("tenants_file", "usage_log", "json_log")
_PATH_KEYS = ("model", "tokenizer")


def parse_config(data: object, folder: Path | None = None) -> Config:
    """Validate plain data. Paths that exist in `folder` or the working folder become absolute."""
    folders = [folder, Path.cwd()] if folder else [Path.cwd()]
    config = _validated(Config, data, folders)
    files = {
        key: str((folders[0] / Path(path).expanduser()).absolute())
        for key in _FILE_KEYS
        if (path := getattr(config, key))
    }
    return config.model_copy(update=files | {"models": tuple(_anchor(model, folders) for model in config.models)})


def load_config(path: Path) -> Config:
    with _blaming(path):
        return parse_config(_yaml(path.read_bytes()), path.parent)


def load_access(config: Config, text: bytes) -> Access:
    """Its own tenants and keys, with those in the text of its `tenants_file`. That may be a whole configuration.

    Tenants may also have the models that only the file names, since it changes before the routers are replaced.
    """
    with _blaming(Path(config.tenants_file or "")):
        data, coming = _yaml(text), []
        if isinstance(data, dict):
            coming = _names(data.get("models"))
            others = Config.model_fields.keys() - Access.model_fields.keys()
            data = {key: value for key, value in normal_keys(data).items() if key not in others}
        own = _validated(Access, data, [])
        access = _validated(Access, {key: getattr(config, key) + getattr(own, key) for key in Access.model_fields}, [])
        access.check_models([*coming, *(name for model in config.models for name in model.names)])
        return access


def _names(models: object) -> list[str]:
    entries = [each for each in models if isinstance(each, dict)] if isinstance(models, list) else []
    return [str(each.get("name") or each.get("model")) for each in entries]


def _yaml(text: bytes) -> object:
    return YAML(typ="safe", pure=True).load(text) or {}


def _validated(kind: type[S], data: object, folders: list[Path]) -> S:
    try:
        return kind.model_validate(data, context=folders)
    except ValidationError as error:
        raise ConfigError("\n".join(map(_describe, error.errors()))) from None


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:  # Its own message quotes the line, which may hold a key.
        raise ConfigError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}") from None


def _describe(error: ErrorDetails) -> str:
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    match error["type"]:
        case "string_type" if isinstance(error["input"], int | float):
            problem = "must be text: put it in quotes"
        case "model_type":
            problem = "must be a mapping of keys to values"
        case "tuple_type":
            problem = "must be a list"
        case _:
            problem = error["msg"].removeprefix("Value error, ")
    return f"{place}: {problem}" if place else problem


def _anchor(model: ModelConfig, folders: list[Path]) -> ModelConfig:
    found = {key: find(value, folders) for key in _PATH_KEYS if (value := getattr(model, key))}
    return model.model_copy(update={key: str(path) for key, path in found.items() if path})
