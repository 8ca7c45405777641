"""Answering routers' questions about images, for any engine."""

import asyncio
import logging
from collections import defaultdict

from callgate_deployments.engines.image_decoding import decode_image
from callgate_deployments.engines.interface import LocalEngine
from callgate_router.core.images import ImageQuery, ImageTokens, invalid_image, new_token_cache

logger = logging.getLogger(__name__)

_MAX_CAUSE_LENGTH = 300


class ImageReader:
    """Reads one image at a time for each tenant, so that tenants take turns at the processor."""

    def __init__(self, engine: LocalEngine) -> None:
        self._engine = engine
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._known = new_token_cache()  # A conversation's next turn may come by another router.

    async def read(self, query: ImageQuery) -> ImageTokens:
        # A client that leaves must not free its turn while a thread still does its work.
        async with self._turns[query.tenant]:
            tokens = self._known.get(query.image.id)
            if not tokens:
                reading = asyncio.create_task(self._read_new(query))
                try:
                    tokens = await asyncio.shield(reading)
                finally:
                    await asyncio.gather(reading, return_exceptions=True)
            return tokens

    async def _read_new(self, query: ImageQuery) -> ImageTokens:
        picture = await decode_image(query.image, query.tenant, query.max_pixels)
        try:
            ids = await self._engine.expand_image(query, picture) if query.placeholder else []
        except Exception as error:  # A processor may be the model's own code.
            logger.warning("The model's processor refused an image: %r", error)
            problem = f"was refused by the model's processor: {str(error)[:_MAX_CAUSE_LENGTH]}"
            raise invalid_image(query.image.param, problem.rstrip(".")) from None
        tokens = self._known[query.image.id] = ImageTokens(ids, picture.width, picture.height)
        return tokens
