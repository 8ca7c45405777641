"""Finding a model's files, in a folder or on the hub."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from callgate_router.core.errors import ConfigError

_ALL_BUT_WEIGHTS = ("*.json", "*.jinja", "*.txt", "*.model", "*.model.v*", "*.tiktoken", "*.py")
# Mistral's repositories hold the weights twice, and others keep further formats in subfolders.
_DUPLICATE_FILES = ("consolidated*", "original/*", "onnx/*", "metal/*")


def is_local_path(source: str) -> bool:
    """Whether `source` names a folder rather than a hub repository. The folder need not exist."""
    return Path(source).is_dir() or source.startswith(("/", ".", "~"))


def locate(
    source: str,
    revision: str | None,
    patterns: Sequence[str] = _ALL_BUT_WEIGHTS,
    token: str | bool | None = None,
) -> Path:
    """Return the local folder of a model's files.

    `source` is that folder, or a hub repository, whose files that match `patterns` are downloaded.
    """
    if is_local_path(source):
        if not Path(source).is_dir():
            raise ConfigError(f"there is no folder {source}")
        return Path(source)
    try:
        folder = snapshot_download(
            source,
            revision=revision,
            allow_patterns=list(patterns),
            ignore_patterns=list(_DUPLICATE_FILES),
            token=token,
        )
    except (OSError, ValueError) as error:
        message = f"{source!r} is not a folder, and the model hub did not give it: {error}"
        raise ConfigError(message) from None
    return Path(folder)


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, or an empty one if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{path} is not a JSON object: {error}") from None
