"""How a checkpoint turns its tokens' states into an embedding or a score."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from callgate_router.core.errors import ConfigError, RequestError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.files import read_json

_MODES_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_lasttoken": "lasttoken",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
}


@dataclass(frozen=True)
class Pooler:
    """The steps after the model's last layer, as sentence-transformers' files state them."""

    mode: str | None  # Such as "mean". None if the files do not say.
    dense_folders: list[Path]  # The linear layers that follow it, in order.
    normalizes: bool
    lowers_case: bool  # Whether text is put in lower case before it is tokenized.
    size: int
    shorter_sizes: range | list[int]  # Those to which it was trained to be cut.

    def check_dimensions(self, dimensions: int | None) -> int | None:
        """Return the size to cut an embedding to, or None to leave it whole."""
        if dimensions in (None, self.size):
            return None
        if dimensions in self.shorter_sizes:
            return dimensions
        if not self.shorter_sizes:
            allowed = "It was not trained to give fewer (it is no Matryoshka model)"
        elif isinstance(self.shorter_sizes, range):
            allowed = "It cannot give more"
        else:
            allowed = f"`dimensions` must be one of {self.shorter_sizes}"
        raise RequestError(f"This model gives {self.size} dimensions. {allowed}.", "dimensions")


def read_pooler(checkpoint: Checkpoint) -> Pooler:
    """Read it from a checkpoint that embeds or scores. Raise `ConfigError` if it is unfit."""
    settings = checkpoint.model_settings
    if checkpoint.task == "score":
        _check_scorer(checkpoint)
    modules = checkpoint.sentence_modules
    size = int(settings.get("hidden_size") or settings.get("dim") or 0)
    dense_folders = [folder for kind, folder in modules if kind == "Dense"]
    if dense_folders:
        size = read_json(dense_folders[-1] / "config.json").get("out_features", size)
    modes = [_mode(read_json(path / "config.json")) for kind, path in modules if kind == "Pooling"]
    any_shorter_size = range(1, size if settings.get("is_matryoshka") else 1)
    return Pooler(
        mode=next(iter(modes), None),
        dense_folders=dense_folders,
        normalizes=not modules or any(kind == "Normalize" for kind, _ in modules),
        lowers_case=bool(checkpoint.sentence_settings.get("do_lower_case")),
        size=size,
        shorter_sizes=settings.get("matryoshka_dimensions") or any_shorter_size,
    )


def _mode(pooling: dict[str, Any]) -> str | None:
    flagged = [mode for flag, mode in _MODES_BY_FLAG.items() if pooling.get(flag)]
    return pooling.get("pooling_mode") or "+".join(flagged) or None


def _check_scorer(checkpoint: Checkpoint) -> None:
    config, settings = checkpoint.config, checkpoint.model_settings
    # transformers leaves out its default of two. vLLM's conversion of a language model gives one.
    default = 1 if "classifier_from_token" in settings else 2
    labels = settings.get("num_labels") or len(settings.get("id2label", ())) or default
    if labels > 1:
        raise ConfigError(
            f"{config.model} is a classifier with {labels} labels. "
            "Callgate serves only those that give one score"
        )
    if config.chat_template:
        raise ConfigError(
            "a model that scores cannot have a chat_template: "
            "it is given a query and a document as its tokenizer pairs them"
        )
