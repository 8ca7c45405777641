"""Choosing a model's tokenizer, and loading it."""

import hashlib
import json
import threading
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import ConfigError
from callgate_router.models.tokenizers import Tokenizer

_TOKENIZER_FILES = (
    "*token*.json", "*vocab*", "merges.txt", "*.model", "*.tiktoken", "*.py", "**/*.jinja",
)  # fmt: skip
_SETTINGS_OF_THE_MODEL = ("model_type", "tokenizer_class", "auto_map", "transformers_version")

_loaded = WeakValueDictionary[tuple[bytes, bool], Tokenizer]()
_lock = threading.Lock()  # Models load side by side, and the first must not be loaded twice.


def choose_mistral_file(folder: Path, config: ModelConfig) -> Path | None:
    """Return the file to give mistral-common, or None to use Hugging Face's tokenizer."""
    if config.tokenizer_mode not in ("auto", "mistral"):
        return None
    files = find_mistral_files(folder)
    if config.tokenizer_mode == "mistral" and not files:
        files = list(folder.glob("*.model"))
        if not files:
            raise ConfigError(
                f"tokenizer_mode is mistral, and {folder} has no tekken.json or tokenizer.model.v*"
            )
    return files[0] if files else None


def find_mistral_files(folder: Path) -> list[Path]:
    """Return the tokenizer files that only Mistral's models have, the newest kind first."""
    tekken_files = sorted(folder.glob("*tekken*.json"))
    sentencepiece_files = sorted(folder.glob("*.model.v[0-9]*"), reverse=True)
    return tekken_files + sentencepiece_files


def load_tokenizer(source: Path, trust_remote_code: bool = False) -> Tokenizer:
    """Load a tokenizer from a folder, or from one of Mistral's files.

    Models whose tokenizer files have the same content share one, as the fine-tunes of a model do.
    It is freed with the last of them.
    """
    key = (_digest(source), trust_remote_code)
    with _lock:
        tokenizer = _loaded.get(key) or _load(source, trust_remote_code)
        _loaded[key] = tokenizer
    return tokenizer


def _digest(source: Path) -> bytes:
    """A hash of all that decides what the tokenizer does."""
    if source.is_file():
        return hashlib.sha256(source.name.encode() + source.read_bytes()).digest()
    digest = hashlib.sha256()
    for file in sorted({file for pattern in _TOKENIZER_FILES for file in source.glob(pattern)}):
        if file.is_file():
            digest.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    # The library may choose the tokenizer's class by these settings of the model.
    with suppress(OSError, ValueError, AttributeError):
        settings = json.loads((source / "config.json").read_bytes())
        digest.update(repr([settings.get(key) for key in _SETTINGS_OF_THE_MODEL]).encode())
    return digest.digest()


def _load(source: Path, trust_remote_code: bool) -> Tokenizer:
    """Each library takes seconds to import, so only the one that is needed is imported."""
    try:
        if source.is_file():
            from callgate_router.models.tokenizers.mistral import MistralTokenizer

            return MistralTokenizer(source)
        from callgate_router.models.tokenizers.hugging_face import HuggingFaceTokenizer

        return HuggingFaceTokenizer(source, trust_remote_code)
    except Exception as error:
        raise ConfigError(f"cannot load a tokenizer from {source}: {error}") from error
