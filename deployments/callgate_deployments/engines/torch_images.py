"""Turning images into a `transformers` model's inputs, with the model's own processor."""

from functools import cached_property
from typing import Any

import torch
from PIL.Image import Image as Picture

from callgate_router.core.engine import Generation
from callgate_router.models.checkpoint import Checkpoint


class TorchImages:
    """The processor sees only placeholders, and so no client's text that might spell one."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._options = checkpoint.config.engine_args.get("mm_processor_kwargs", {})

    def expand(self, placeholder: tuple[int, ...], picture: Picture) -> list[int]:
        ids: list[int] = self._process(placeholder, [picture])["input_ids"][0].tolist()
        return ids

    def inputs(self, generation: Generation, pictures: list[Picture]) -> dict[str, Any]:
        """The model's arguments besides the ids, for the prompt up to the end of its last image."""
        if self._checkpoint.mistral_file:
            return _mistral_inputs(self._checkpoint.tokenizer, pictures)
        inputs = dict(self._process(generation.image_placeholder, pictures))
        own_ids = inputs.pop("input_ids")[0].tolist()
        inputs.pop("attention_mask", None)
        prompt = generation.prompt[: generation.images[-1].end]
        for name in [name for name in inputs if name.endswith("token_type_ids")]:
            type_by_id = dict(zip(own_ids, inputs[name][0].tolist(), strict=True))
            inputs[name] = torch.tensor([[type_by_id.get(id, 0) for id in prompt]])
        return inputs

    def _process(self, placeholder: tuple[int, ...], pictures: list[Picture]) -> Any:
        return self._processor(
            text=self._checkpoint.tokenizer.decode(placeholder) * len(pictures),
            images=pictures,
            add_special_tokens=False,
            return_tensors="pt",
            **self._options,
        )

    @cached_property
    def _processor(self) -> Any:
        """It is loaded for the first image, since some need packages that text does not."""
        from transformers import AutoProcessor

        trust_remote_code = self._checkpoint.config.trust_remote_code
        folder = self._checkpoint.folder
        return AutoProcessor.from_pretrained(folder, trust_remote_code=trust_remote_code)


def _mistral_inputs(tokenizer: Any, pictures: list[Picture]) -> dict[str, Any]:
    """Mistral's tokenizer has chosen each image's tokens, so it must choose its size too."""
    from mistral_common.protocol.instruct.chunk import ImageChunk

    encode = tokenizer.instruct_tokenizer.image_encoder
    images = [torch.tensor(encode(ImageChunk(image=picture)).image) for picture in pictures]
    sizes = torch.tensor([image.shape[1:] for image in images])
    padded = torch.zeros(len(images), 3, *sizes.amax(0).tolist())
    for index, (height, width) in enumerate(sizes):
        padded[index, :, :height, :width] = images[index]
    return {"pixel_values": padded, "image_sizes": sizes}
