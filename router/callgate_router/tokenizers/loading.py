"""Which tokenizer a model gets. Models with the same files share one."""

from functools import cache
from pathlib import Path

from callgate_router.config.schema import ModelConfig
from callgate_router.errors import ConfigError
from callgate_router.tokenizers import Tokenizer


def mistral_file(folder: Path, config: ModelConfig) -> Path | None:
    """The file to give mistral-common, if it is to be used."""
    if config.tokenizer_mode not in ("auto", "mistral"):
        return None
    found = own_mistral_files(folder)
    if config.tokenizer_mode == "mistral" and not (found := found or [*folder.glob("*.model")]):
        raise ConfigError(f"tokenizer_mode is mistral, and {folder} has no tekken.json or tokenizer.model.v*")
    return found[0] if found else None


def own_mistral_files(folder: Path) -> list[Path]:
    """The newest kind first."""
    return [*sorted(folder.glob("*tekken*.json")), *sorted(folder.glob("*.model.v[0-9]*"), reverse=True)]


@cache
def load_tokenizer(source: Path, trust_remote_code: bool = False) -> Tokenizer:
    """`source` is a folder, or one of Mistral's files. Both libraries take seconds to import, so only one is."""
    try:
        if source.is_file():
            from callgate_router.tokenizers.mistral import MistralTokenizer

            return MistralTokenizer(source)
        from callgate_router.tokenizers.hugging_face import HuggingFaceTokenizer

        return HuggingFaceTokenizer(source, trust_remote_code)
    except Exception as error:
        raise ConfigError(f"cannot load a tokenizer from {source}: {error}") from error
