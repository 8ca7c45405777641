"""A model's files, in a folder or on the hub, and what they say about generating."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from callgate_router.config.schema import ModelConfig
from callgate_router.errors import ConfigError
from callgate_router.tokenizers import Tokenizer
from callgate_router.tokenizers.loading import load_tokenizer, mistral_file

_SMALL_FILES = ("*.json", "*.jinja", "*.txt", "*.model", "*.model.v*", "*.tiktoken", "*.py")
_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_sequence_length")
_SAMPLING_KEYS = (
    "temperature", "top_p", "top_k", "min_p", "repetition_penalty", "presence_penalty", "frequency_penalty",
)  # fmt: skip


def locate(source: str, revision: str | None, patterns: Sequence[str] = _SMALL_FILES) -> Path:
    """The folder itself, or one with the matching files of a hub repository."""
    if Path(source).is_dir():
        return Path(source)
    if source.startswith(("/", ".", "~")):
        raise ConfigError(f"there is no folder {source}")
    try:
        # Mistral's repositories hold the weights twice, and others keep further formats in subfolders.
        spares = ["consolidated*", "original/*", "onnx/*", "metal/*"]
        return Path(snapshot_download(source, revision=revision, allow_patterns=[*patterns], ignore_patterns=spares))
    except (OSError, ValueError) as error:
        raise ConfigError(f"{source!r} is not a folder, and the model hub did not give it: {error}") from None


def read_json(path: Path) -> dict[str, Any]:
    """The file's object, or an empty one if there is no file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{path} is not a JSON object: {error}") from None


class Checkpoint:
    """Reads `config.json` and `generation_config.json` as vLLM does, with the same overrides."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self._arguments = config.engine_args
        self.folder = self.tokenizer_folder = locate(config.model, config.revision)
        if config.tokenizer:
            self.tokenizer_folder = locate(config.tokenizer, self._arguments.get("tokenizer_revision"))
        self.mistral_file = mistral_file(self.tokenizer_folder, config)
        stated = read_json(self.folder / "config.json") or read_json(self.folder / "params.json")
        model = stated | self._mapping("hf_overrides")
        self._model = model | (model.get("text_config") or {})
        self._generation = read_json(self.folder / "generation_config.json")

    def _mapping(self, argument: str) -> dict[str, Any]:
        value = self._arguments.get(argument, {})
        if not isinstance(value, dict):
            raise ConfigError(f"{argument} must be a JSON object, not {value!r}")
        return value

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.mistral_file or self.tokenizer_folder, self.config.trust_remote_code)

    @cached_property
    def context_length(self) -> int:
        if isinstance(chosen := self._arguments.get("max_model_len"), int) and chosen > 0:
            return chosen
        lengths = [self._model[key] for key in _LENGTH_KEYS if self._model.get(key)]
        rope = self._model.get("rope_parameters") or self._model.get("rope_scaling") or {}
        # Only these kinds of scaling are not already counted in the model's stated length.
        stretched = rope.get("rope_type", rope.get("type")) in ("linear", "dynamic")
        factor = rope.get("factor") or 1 if stretched else 1
        if not (length := self._model.get("model_max_length") or int(min(lengths, default=0) * factor)):
            raise ConfigError(
                f"{self.config.model} has no config.json that states its context length: set max_model_len"
            )
        return int(length)

    @property
    def vocabulary_size(self) -> int:
        return int(self._model.get("vocab_size") or self.tokenizer.size)

    @cached_property
    def end_tokens(self) -> tuple[int, ...]:
        stated = self._generation.get("eos_token_id", self._model.get("eos_token_id"))
        ids = [self.tokenizer.end_token, *(stated if isinstance(stated, list) else [stated])]
        return tuple(id for id in dict.fromkeys(ids) if id is not None)

    @property
    def sampling_defaults(self) -> dict[str, Any]:
        match self._arguments.get("generation_config", "auto"):
            case "auto":
                given = self._generation
            case "vllm":
                given = {}
            case folder:
                given = read_json(locate(folder, None) / "generation_config.json")
        given = given | self._mapping("override_generation_config")
        defaults = {key: given.get(key) for key in _SAMPLING_KEYS} | {"max_tokens": given.get("max_new_tokens")}
        return {key: value for key, value in defaults.items() if value is not None}
