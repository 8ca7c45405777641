"""Reading a model's `config.json` as vLLM does, so that routers and engines agree on its length."""

import logging
from copy import deepcopy
from typing import Any

logger = logging.getLogger(__name__)

Settings = dict[str, Any]

# The sections in which a multimodal model keeps the settings of its language model.
_LANGUAGE_SECTIONS = ("thinker_config", "text_config", "llm_config", "language_config")
_LENGTH_KEYS = (
    "max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_target_positions",
    "max_sequence_length", "max_seq_length", "seq_len",
)  # fmt: skip
_DEFAULT_LENGTH = 2048
_LONG_ROPE_TYPES = ("longrope", "su")
# With these types of RoPE scaling, the stated length already includes the factor.
_ALREADY_SCALED = (*_LONG_ROPE_TYPES, "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling")


def with_defaults(settings: Settings) -> Settings:
    """Add the defaults of the model's class in `transformers`, which the file may leave out."""
    # Mistral's params.json has no type, and is spared an import that takes seconds.
    if "model_type" not in settings:
        return settings
    from transformers import CONFIG_MAPPING

    if settings["model_type"] not in CONFIG_MAPPING:
        return settings
    try:
        config_class = CONFIG_MAPPING[settings["model_type"]]
        return dict(config_class.from_dict(deepcopy(settings)).to_dict())
    except Exception as error:
        # The model's own code, or vLLM's, may accept what this class does not.
        message = "transformers cannot read config.json, so its defaults are not used: %s"
        logger.warning(message, error)
        return settings


def with_overrides(settings: Settings, overrides: Settings) -> Settings:
    """Apply `hf_overrides`. A section such as `text_config` is merged, and all else is replaced."""
    changed = dict(settings)
    for key, value in overrides.items():
        if key == "rope_parameters":
            changed.pop("rope_scaling", None)  # This is its older name.
        changed[key] = _deep_merge(settings.get(key), value) if key in _LANGUAGE_SECTIONS else value
    return changed


def _deep_merge(old: Any, new: Any) -> Any:
    """Merge two objects at every depth. If either is not an object, the new value wins."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _deep_merge(old.get(key), value) for key, value in new.items()}


def language_settings(settings: Settings) -> Settings:
    """Return the language model's section, or all the settings if they have no such section."""
    for section in _LANGUAGE_SECTIONS:
        if isinstance(settings.get(section), dict):
            return language_settings(settings[section])
    return settings


def context_length(language: Settings, disable_sliding_window: bool) -> int:
    """Return the context length that follows from a language model's settings.

    If the operator has turned the sliding window off, the window's size bounds the context.
    """
    length = _stated_length(language)
    if disable_sliding_window and isinstance(language.get("sliding_window"), int):
        length = min(length, language["sliding_window"])
    original_length = language.get("original_max_position_embeddings")
    factor = 1
    for rope in _rope_settings(language):
        rope_type = rope.get("rope_type", rope.get("type"))
        if rope_type in _LONG_ROPE_TYPES and original_length:
            # A longer context would turn on LongRoPE's long mode, which harms short prompts.
            return int(original_length)
        if rope_type not in _ALREADY_SCALED:
            factor = rope.get("factor") or factor
    # No setting shows that Gemma 3's length is already scaled, so it goes by name, as in vLLM.
    if "gemma3" in language.get("model_type", ""):
        factor = 1
    return int(length * factor)


def _stated_length(language: Settings) -> float:
    """Return `model_max_length`, or else the least length under any other key that models use."""
    values = [language.get(key) for key in _LENGTH_KEYS]
    lengths = [value for value in values if isinstance(value, int | float) and value > 0]
    length: float | None = language.get("model_max_length") or min(lengths, default=None)
    if length:
        return length
    message = "config.json states no context length, so it is taken as %d, as vLLM does."
    logger.warning(message, _DEFAULT_LENGTH)
    return _DEFAULT_LENGTH


def _rope_settings(language: Settings) -> list[Settings]:
    """Return the RoPE settings of each type of layer, or the one that all layers share."""
    rope = language.get("rope_scaling") or language.get("rope_parameters") or {}
    by_layer_type = [value for value in rope.values() if isinstance(value, dict)]
    return by_layer_type or [rope]
