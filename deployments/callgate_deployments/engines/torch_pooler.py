"""Embeddings and scores with `transformers`, as sentence-transformers computes them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from callgate_router.core.engine import Generation, Pooled
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.files import locate, read_json
from callgate_router.models.pooling.pooler import read_pooler

_Step = Callable[[torch.Tensor], torch.Tensor]

_POOLING_MODES: dict[str, _Step] = {
    "cls": lambda states: states[0],
    "lasttoken": lambda states: states[-1],
    "mean": lambda states: states.mean(0),
    "max": lambda states: states.amax(0),
}


class TorchPooler:
    """Runs a `network`. For embeddings it has no head, and for scores one with a single label."""

    def __init__(self, checkpoint: Checkpoint, network: Any) -> None:
        self._network = network
        self._scores = checkpoint.task == "score"
        self._score_activation = _score_activation(checkpoint.model_settings)
        pooler = read_pooler(checkpoint)
        is_decoder = any(getattr(module, "is_causal", False) for module in network.modules())
        mode = pooler.mode or ("lasttoken" if is_decoder else "cls")
        if mode not in _POOLING_MODES:
            raise ConfigError(f"the transformers engine has no pooling by {mode}")
        if pooler.dense_folders:  # transformers has fetched only its own weights.
            config = checkpoint.config
            locate(config.model, config.revision, ["*/*.safetensors"], token=config.hub_token)
        self._steps = [_POOLING_MODES[mode], *map(_dense_layer, pooler.dense_folders)]
        self._normalizes = pooler.normalizes

    @torch.inference_mode()
    def pool(self, generation: Generation) -> Pooled:
        pooling = generation.pooling
        assert pooling
        inputs = {"input_ids": torch.tensor([generation.prompt.tolist()])}
        if pooling.document_start is not None:
            positions = torch.arange(len(generation.prompt))
            inputs["token_type_ids"] = (positions >= pooling.document_start).long()[None]
        result = self._network(**inputs)
        if self._scores:
            vector = result.logits[0].float()
            if pooling.use_activation:
                vector = self._score_activation(vector)
        else:
            vector = result.last_hidden_state[0].float()
            for step in self._steps:
                vector = step(vector)
            vector = vector[: pooling.dimensions]
            if pooling.use_activation and self._normalizes:
                vector = torch.nn.functional.normalize(vector, dim=0)
        return Pooled(vector.numpy().tobytes())


def _score_activation(settings: dict[str, Any]) -> _Step:
    if settings.get("problem_type") == "regression":
        return _activation("Identity")
    newer_name = settings.get("sentence_transformers", {}).get("activation_fn")
    older_name = settings.get("sbert_ce_default_activation_function")
    return _activation(newer_name or older_name or "Sigmoid")


def _dense_layer(folder: Path) -> _Step:
    if not (folder / "model.safetensors").exists():
        raise ConfigError(f"{folder} has no model.safetensors")
    weights = {key: each.float() for key, each in load_file(folder / "model.safetensors").items()}
    activation = _activation(read_json(folder / "config.json").get("activation_function", "Tanh"))
    return lambda vector: activation(
        torch.nn.functional.linear(vector, weights["linear.weight"], weights.get("linear.bias"))
    )


def _activation(class_path: str) -> _Step:
    """A checkpoint names a class, such as `torch.nn.modules.activation.Tanh`."""
    activation: _Step = getattr(torch.nn, class_path.split(".")[-1])()
    return activation
