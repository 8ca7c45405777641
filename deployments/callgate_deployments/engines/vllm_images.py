"""Giving images to vLLM, so that each is decoded and processed only once.

vLLM's front end remembers which images it has processed, and from then on sends its engine only
their hashes. Callgate has an image processed before its generation is queued, to count its tokens.
So the features are kept here until a generation takes them to the engine.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from cachetools import LRUCache
from PIL.Image import Image as Picture

from callgate_deployments.engines import vllm_internals
from callgate_deployments.engines.image_decoding import decode_image
from callgate_router.core.engine import Generation
from callgate_router.core.images import Image, ImageQuery

_MAX_UNSENT_BYTES = 2 * 2**30
_MAX_KNOWN_HASHES = 2**16


class VllmImages:
    """The images of one `AsyncLLM`."""

    def __init__(self, llm: Any) -> None:
        self._llm = llm
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._hash_by_id = LRUCache[str, str](_MAX_KNOWN_HASHES)  # vLLM's hash of each image.
        self._unsent_features = LRUCache[str, Any](_MAX_UNSENT_BYTES, vllm_internals.feature_bytes)

    async def expand(self, query: ImageQuery, picture: Picture) -> list[int]:
        prompt = await self._render(list(query.placeholder), [query.image], [picture], salt=None)
        [features] = vllm_internals.image_features(prompt)
        if features is not None:
            with suppress(ValueError):  # They are larger than the whole cache.
                self._unsent_features[query.image.id] = features
        return list(prompt["prompt_token_ids"])

    async def prompt(self, generation: Generation) -> Any:
        """The prompt for `AsyncLLM.generate`, which must be given it at once."""
        # A tenant's generations take turns, as their pixels can take a gigabyte each.
        async with self._turns[generation.tenant]:
            try:
                prompt = await self._render_generation(generation, self._is_processed)
            except ValueError:  # One has left vLLM's cache in the meantime.
                prompt = await self._render_generation(generation, lambda image: False)
        features = vllm_internals.image_features(prompt)
        for index, placed in enumerate(generation.images):
            unsent = self._unsent_features.pop(placed.image.id, None)
            if features[index] is None:
                features[index] = unsent
        return prompt

    async def _render_generation(
        self, generation: Generation, needs_no_pixels: Callable[[Image], bool]
    ) -> Any:
        images = [placed.image for placed in generation.images]
        pictures = [
            None if needs_no_pixels(image) else await decode_image(image, generation.tenant)
            for image in images
        ]
        ids = _with_placeholders(generation)
        return await self._render(ids, images, pictures, salt=generation.cache_salt)

    def _is_processed(self, image: Image) -> bool:
        hash = self._hash_by_id.get(image.id)
        return hash is not None and vllm_internals.has_processed_image(self._llm, hash)

    async def _render(
        self,
        ids: list[int],
        images: list[Image],
        pictures: Sequence[Picture | None],
        salt: str | None,
    ) -> Any:
        """vLLM does not salt its caches of images, but each image's id is salted."""
        source: dict[str, Any] = {
            "prompt_token_ids": ids,
            "multi_modal_data": {"image": pictures},
            "multi_modal_uuids": {"image": [image.id for image in images]},
        }
        if salt:
            source["cache_salt"] = salt
        prompt = await vllm_internals.render(self._llm, source)
        for image, hash in zip(images, vllm_internals.image_hashes(prompt), strict=True):
            self._hash_by_id[image.id] = hash
        return prompt


def _with_placeholders(generation: Generation) -> list[int]:
    """The prompt as the template wrote it. vLLM would expand an image's tokens once more."""
    ids = generation.prompt.tolist()
    if generation.image_placeholder:
        for placed in reversed(generation.images):
            ids[placed.start : placed.end] = generation.image_placeholder
    return ids
