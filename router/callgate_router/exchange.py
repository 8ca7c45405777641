"""A reply with the wire that writes it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from callgate_router.apis.wire import Wire
from callgate_router.replies.reply import Reply


@dataclass(frozen=True)
class Exchange:
    reply: Reply
    wire: Wire
    keep: Callable[[], Awaitable[None]] | None = None  # Must be done before the client sees the end.

    async def whole(self) -> bytes:
        return await self._kept(self.wire.whole(await self.reply.whole(), self.reply.usage))

    async def closing(self) -> bytes:
        return await self._kept(self.wire.closing(self.reply.usage))

    async def _kept(self, end: bytes) -> bytes:
        if self.keep:
            await self.keep()
        return end
