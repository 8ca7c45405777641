"""Fetching a LoRA adapter's files, and checking that its weights fit the model's."""

import re
import shutil
from functools import cache
from pathlib import Path

from safetensors import safe_open

from callgate_router.core.engine import Adapter
from callgate_router.core.errors import ConfigError
from callgate_router.models.adapters import SETTINGS_FILE, WEIGHTS_FILE
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.files import locate

_MATRIX = re.compile(r"(?:base_model\.model\.)?(?P<module>.+)\.lora_A\.weight")
_LAYER_NUMBER = re.compile(r"\.\d+\.")


def copy_adapter(adapter: Adapter, checkpoint: Checkpoint, target: Path) -> None:
    """Copy the adapter into the new folder `target`, and raise if it is missing or unfit."""
    files = (SETTINGS_FILE, WEIGHTS_FILE)
    source = locate(adapter.source, adapter.revision, files, token=checkpoint.config.hub_token)
    target.mkdir()
    for name in files:
        if not (source / name).exists():
            raise ConfigError(f"{adapter.source} has no {name}")
        shutil.copyfile(source / name, target / name)
    _check_fit(_float_shapes(target / WEIGHTS_FILE), _model_shapes(checkpoint.folder))


def _check_fit(adapter: dict[str, list[int]], model: dict[str, list[int]]) -> None:
    """vLLM would pad the matrices of a smaller model, and skip the layers of a deeper one.

    A module is compared only if the model's file has it under that name, and not packed.
    """
    modules = {name: match["module"] for name in adapter if (match := _MATRIX.fullmatch(name))}
    if not modules:
        raise ConfigError(f"{WEIGHTS_FILE} has no LoRA weights")
    for name, module in modules.items():
        expected = model.get(f"{module}.weight")
        if not expected and _LAYER_NUMBER.sub(".0.", f"{module}.weight", count=1) in model:
            raise ConfigError(f"it changes {module}, which the model does not have")
        shape = adapter.get(name.replace("lora_A", "lora_B"), [0])[:1] + adapter[name][1:]
        if expected and sorted(expected) != sorted(shape):  # Some models store it transposed.
            raise ConfigError(
                f"it is for another model: its {module} has the shape {shape}, and not {expected}"
            )


@cache
def _model_shapes(folder: Path) -> dict[str, list[int]]:
    files = folder.glob("*.safetensors")
    return {name: shape for file in files for name, shape in _float_shapes(file).items()}


def _float_shapes(file: Path) -> dict[str, list[int]]:
    """This reads only the file's header."""
    with safe_open(file, "numpy") as tensors:
        slices = {name: tensors.get_slice(name) for name in tensors.keys()}  # noqa: SIM118
        return {name: each.get_shape() for name, each in slices.items() if "F" in each.get_dtype()}
