"""Building a prompt that has images, with each image's true tokens."""

from functools import partial
from typing import NamedTuple

from callgate_router.core.engine import Engine
from callgate_router.core.errors import RequestError
from callgate_router.core.ids import Ids, pack_ids
from callgate_router.core.images import (
    MAX_IMAGE_PIXELS,
    MAX_PIXELS_OF_ALL_IMAGES,
    Image,
    ImageQuery,
    ImageTokens,
    PlacedImage,
    new_token_cache,
    too_many_pixels,
)
from callgate_router.core.request import Conversation, ImagePart
from callgate_router.core.threads import InThread
from callgate_router.models.images.placement import with_marks, with_placeholders_as_text
from callgate_router.models.images.sources import load_images
from callgate_router.models.images.vision import Vision, find_placeholders
from callgate_router.models.model import Model
from callgate_router.models.tokenizers.windows import PromptTooLong
from callgate_router.routing.affinity import affinity


class EncodedPrompt(NamedTuple):
    """A prompt's ids, and what else a `Generation` needs if it has images."""

    ids: Ids
    images: tuple[PlacedImage, ...] = ()
    image_placeholder: tuple[int, ...] = ()


class Layout(NamedTuple):
    """A prompt that still has placeholders, with the start and the image of each."""

    ids: Ids
    starts: list[int]
    parts: list[ImagePart]


class ImagePrompts:
    """Builds them for one version of a model that sees. Its engines are asked once for an image."""

    def __init__(self, model: Model, vision: Vision, engine: Engine) -> None:
        self._model = model
        self._vision = vision
        self._engine = engine
        self._is_mistral = bool(model.checkpoint.mistral_file)
        self._placeholder_for_engines = () if self._is_mistral else vision.placeholder
        self._tokens_by_image = new_token_cache()

    async def encode(
        self,
        conversation: Conversation,
        tenant: str,
        salt: str | None,
        max_tokens: int,
        in_thread: InThread,
    ) -> EncodedPrompt:
        """It raises `PromptTooLong` at the first image that takes the prompt past `max_tokens`."""
        layout = await in_thread(partial(self.lay_out, conversation, salt, max_tokens))
        domains = self._model.config.allowed_media_domains
        images = await load_images(layout.parts, domains, salt, in_thread)
        replica_key = await in_thread(partial(affinity, conversation, layout.ids, salt))

        ids = pack_ids([])
        placed = []
        copied_up_to = 0
        pixels_left = MAX_PIXELS_OF_ALL_IMAGES
        for image, start in zip(images, layout.starts, strict=True):
            max_pixels = min(MAX_IMAGE_PIXELS, pixels_left)
            tokens = await self._tokens_of(image, max_pixels, tenant, replica_key)
            pixels_left -= tokens.width * tokens.height
            if pixels_left < 0:
                raise too_many_pixels(image.param, tokens.width, tokens.height)
            ids += layout.ids[copied_up_to:start]
            placed.append(PlacedImage(image, start=len(ids), end=len(ids) + len(tokens.ids)))
            ids.fromlist(tokens.ids)
            copied_up_to = start + len(self._vision.placeholder)
            if len(ids) > max_tokens:
                raise PromptTooLong(f"at least {len(ids)} tokens", len(ids))
        ids += layout.ids[copied_up_to:]
        return EncodedPrompt(ids, tuple(placed), self._placeholder_for_engines)

    def lay_out(self, conversation: Conversation, salt: str | None, max_tokens: int) -> Layout:
        """Build the prompt with a placeholder for each image. This runs in a thread."""
        marked, parts = with_marks(conversation, self._vision)
        placeholder = self._vision.placeholder
        as_text = with_placeholders_as_text(marked, self._model.tokenizer.decode(placeholder))
        for form in (marked, as_text):
            ids = self._model.encode(form, salt, max_tokens)
            starts = find_placeholders(ids.tolist(), placeholder)
            if len(starts) == len(parts):
                return Layout(ids, starts, parts)
        message = f"The prompt has places for {len(starts)} images, and there are {len(parts)}."
        raise RequestError(message, "messages")

    async def _tokens_of(
        self, image: Image, max_pixels: int, tenant: str, replica_key: bytes
    ) -> ImageTokens:
        if known := self._tokens_by_image.get(image.id):
            return known
        query = ImageQuery(
            image=image,
            placeholder=self._placeholder_for_engines,
            max_pixels=max_pixels,
            tenant=tenant,
            affinity=replica_key,
        )
        tokens = await self._engine.read_image(query)
        if self._is_mistral:
            ids = self._model.tokenizer.image_ids(tokens.width, tokens.height)  # type: ignore[attr-defined]
            tokens = ImageTokens(ids, tokens.width, tokens.height)
        self._tokens_by_image[image.id] = tokens
        return tokens
