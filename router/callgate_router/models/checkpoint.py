"""The settings that a model's files hold."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import ConfigError
from callgate_router.core.request import Task
from callgate_router.models import config_json, generation_config
from callgate_router.models.files import is_local_path, locate, read_json
from callgate_router.models.tokenizers import Tokenizer
from callgate_router.models.tokenizers.loading import choose_mistral_file, load_tokenizer

_NAMES_OF_GENERATORS = ("LMHeadModel", "ChatModel")  # Other names that end in "Model" have no head.


class Checkpoint:
    """A model's files without its weights. Making one downloads them if they are on the hub.

    It reads `config.json` and `generation_config.json` as vLLM does, with the same overrides, so
    that routers and engines agree.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self._engine_args = config.engine_args
        self.folder = locate(config.model, config.revision, token=config.hub_token)
        self.tokenizer_folder = self.folder
        if config.tokenizer:
            revision = self._engine_args.get("tokenizer_revision")
            self.tokenizer_folder = locate(config.tokenizer, revision, token=config.hub_token)
        # This is None unless the model uses Mistral's own tokenizer.
        self.mistral_file = choose_mistral_file(self.tokenizer_folder, config)
        self._config_json = read_json(self.folder / "config.json")
        if not self._config_json:
            self._config_json = read_json(self.folder / "params.json")  # Mistral's name for it.
        self._hf_overrides = self._object_argument("hf_overrides")
        self._generation_settings = read_json(self.folder / "generation_config.json")

    @property
    def commit(self) -> str | None:
        """The commit of the files that were found on the hub. A local folder has none."""
        return None if is_local_path(self.config.model) else self.folder.name

    @property
    def model_type(self) -> str:
        return str(self._config_json.get("model_type", ""))

    @cached_property
    def task(self) -> Task:
        """What the model does, by vLLM's `runner` and `convert`, or else by its files."""
        runner, convert = self._engine_args.get("runner"), self._engine_args.get("convert")
        settings = config_json.with_overrides(self._config_json, self._hf_overrides)
        architecture = str(next(iter(settings.get("architectures") or ()), ""))
        if runner == "generate":
            return "generate"
        if convert == "embed":
            return "embed"
        if convert == "classify" or architecture.endswith("ForSequenceClassification"):
            return "score"
        has_no_head = (
            architecture.endswith("Model")
            and not architecture.endswith(_NAMES_OF_GENERATORS)
            and not self._generation_settings
            and "AutoModelForCausalLM" not in settings.get("auto_map", ())
        )
        pools = any(kind == "Pooling" for kind, _ in self.sentence_modules)
        return "embed" if runner == "pooling" or pools or has_no_head else "generate"

    @property
    def has_vision(self) -> bool:
        """Whether the weights include an encoder of images, which has settings of its own."""
        settings = self._config_json | self._config_json.get("thinker_config", {})
        sections = [key for key, value in settings.items() if isinstance(value, dict)]
        return any("vision" in key or "visual" in key for key in sections)

    @cached_property
    def sentence_modules(self) -> list[tuple[str, Path]]:
        """The kind and the folder of each of sentence-transformers' modules, such as `Pooling`."""
        path = self.folder / "modules.json"
        try:
            modules = json.loads(path.read_bytes()) if path.exists() else []
            return [(each["type"].split(".")[-1], self.folder / each["path"]) for each in modules]
        except (ValueError, TypeError, KeyError) as error:
            raise ConfigError(f"{path} is not a list of modules: {error!r}") from None

    @cached_property
    def sentence_settings(self) -> dict[str, Any]:
        """How sentence-transformers prepares a text. The file's name depends on the model."""
        files = sorted(self.folder.glob("sentence_*_config.json"))
        return read_json(files[0]) if files else {}

    @cached_property
    def tokenizer(self) -> Tokenizer:
        source = self.mistral_file or self.tokenizer_folder
        return load_tokenizer(source, self.config.trust_remote_code)

    @cached_property
    def context_length(self) -> int:
        """The operator's `max_model_len`, or else the length that follows from `config.json`."""
        max_model_len = self._engine_args.get("max_model_len")
        if isinstance(max_model_len, int) and max_model_len > 0:
            return max_model_len
        if not self._config_json:
            raise ConfigError(
                f"{self.config.model} has no config.json to state its context length: "
                "set max_model_len"
            )
        settings = config_json.with_defaults(self._config_json)
        settings = config_json.with_overrides(settings, self._hf_overrides)
        length = config_json.context_length(
            config_json.language_settings(settings),
            disable_sliding_window=bool(self._engine_args.get("disable_sliding_window")),
        )
        if self.task == "generate":
            return length
        # Such a model is often trained on less than it has positions for.
        tokenizer_settings = read_json(self.tokenizer_folder / "tokenizer_config.json")
        of_tokenizer = tokenizer_settings.get("model_max_length")
        return int(
            min(length, self.sentence_settings.get("max_seq_length") or of_tokenizer or length)
        )

    @property
    def vocabulary_size(self) -> int:
        """How many outputs the model has, which can be more than its tokenizer has tokens."""
        return int(self.model_settings.get("vocab_size") or self.tokenizer.size)

    @cached_property
    def end_tokens(self) -> tuple[int, ...]:
        """The ids that end a reply: the tokenizer's first, then those that the files name."""
        fallback = self.model_settings.get("eos_token_id")
        in_files = self._generation_settings.get("eos_token_id", fallback)
        if not isinstance(in_files, list):
            in_files = [in_files]
        distinct_ids = dict.fromkeys([self.tokenizer.end_token, *in_files])
        return tuple(id for id in distinct_ids if id is not None)

    @property
    def sampling_defaults(self) -> dict[str, Any]:
        """The fields of `Sampling` that apply where a request leaves them out.

        A value that cannot be used is a `ConfigError`.
        """
        sources = {}
        match self._engine_args.get("generation_config", "auto"):
            case "auto":
                sources[str(self.folder / "generation_config.json")] = self._generation_settings
            case "vllm":
                pass  # This asks for no defaults from any file.
            case folder:
                path = locate(folder, None, token=self.config.hub_token) / "generation_config.json"
                sources[str(path)] = read_json(path)
        sources["override_generation_config"] = self._object_argument("override_generation_config")
        return generation_config.sampling_defaults(sources)

    @cached_property
    def model_settings(self) -> dict[str, Any]:
        """The settings of `config.json`, with those of the language model taking precedence."""
        settings = config_json.with_overrides(self._config_json, self._hf_overrides)
        return settings | config_json.language_settings(settings)

    def _object_argument(self, name: str) -> dict[str, Any]:
        """Return an engine argument that must be a JSON object."""
        value = self._engine_args.get(name, {})
        if not isinstance(value, dict):
            raise ConfigError(f"{name} must be a JSON object, not {value!r}")
        return value
