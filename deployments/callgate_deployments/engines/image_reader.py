"""Answering routers' questions about images, for any engine."""

import asyncio
import logging
from collections import defaultdict

from callgate_deployments.engines.image_decoding import decode_image
from callgate_deployments.engines.interface import LocalEngine
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import unavailable
from callgate_router.core.images import ImageQuery, ImageTokens, invalid_image, new_token_cache

logger = logging.getLogger(__name__)

_MAX_CAUSE_LENGTH = 300


class ImageReader:
    """Reads one image at a time for each tenant, so that tenants take turns at the processor."""

    def __init__(self, engine: LocalEngine, config: ModelConfig) -> None:
        self._engine = engine
        self._timeout_s = config.queue_timeout_s
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._known = new_token_cache()  # A conversation's next turn may come by another router.

    async def read(self, query: ImageQuery) -> ImageTokens:
        turn = self._turns[query.tenant]
        try:
            await asyncio.wait_for(turn.acquire(), self._timeout_s)
        except TimeoutError:
            raise unavailable(f"The image waited {self._timeout_s:g} s for the engine.") from None
        # The turn lasts until the work is done, even if its client leaves before that.
        reading = asyncio.create_task(self._read(query))
        reading.add_done_callback(lambda _: turn.release())
        return await asyncio.shield(reading)

    async def _read(self, query: ImageQuery) -> ImageTokens:
        if known := self._known.get(query.image.id):
            return known
        picture = await decode_image(query.image, query.tenant, query.max_pixels)
        try:
            ids = await self._engine.expand_image(query, picture) if query.placeholder else []
        except Exception as error:  # A processor may be the model's own code.
            logger.warning("The model's processor refused an image: %r", error)
            problem = f"was refused by the model's processor: {str(error)[:_MAX_CAUSE_LENGTH]}"
            raise invalid_image(query.image.param, problem.rstrip(".")) from None
        tokens = self._known[query.image.id] = ImageTokens(ids, picture.width, picture.height)
        return tokens
