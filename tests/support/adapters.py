"""LoRA adapters with random weights, saved as PEFT saves them."""

import json

import numpy
from safetensors.numpy import save_file

from tests.support.vision_model import HIDDEN_SIZE

MODULES = [f"model.text_model.layers.{layer}.self_attn.o_proj" for layer in (0, 1)]


def write_adapter(folder, seed=0, rank=8, size=HIDDEN_SIZE, modules=MODULES, **settings):
    """Return what the adapter adds to each module's weight. The defaults fit `TINY_VISION`."""
    random = numpy.random.default_rng(seed)
    weights, changes = {}, {}
    for module in modules:
        down, up = (random.normal(0, 0.2, shape) for shape in ((rank, size), (size, rank)))
        weights[f"base_model.model.{module}.lora_A.weight"] = down.astype("float32")
        weights[f"base_model.model.{module}.lora_B.weight"] = up.astype("float32")
        changes[module] = up @ down
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "adapter_model.safetensors")
    usual = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["o_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(usual | settings))
    return changes
