"""Reading a configuration, with errors that name the key."""

from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from callgate_router.config.files import find
from callgate_router.config.schema import Config, ModelConfig
from callgate_router.errors import ConfigError

_PATH_KEYS = ("model", "tokenizer")


def parse_config(data: object, folder: Path | None = None) -> Config:
    """Validate plain data. Paths that exist in `folder` or the working folder become absolute."""
    folders = [folder, Path.cwd()] if folder else [Path.cwd()]
    try:
        config = Config.model_validate(data, context=folders)
    except ValidationError as error:
        raise ConfigError("\n".join(map(_describe, error.errors()))) from None
    return config.model_copy(update={"models": tuple(_anchor(model, folders) for model in config.models)})


def load_config(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            data = YAML(typ="safe", pure=True).load(file)
        return parse_config(data or {}, path.parent)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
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
