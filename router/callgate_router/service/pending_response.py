"""A reply that has not been sent yet, with the serializer of the API that was asked."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

from callgate_router.apis.serializer import ReplySerializer, WholeSerializer
from callgate_router.core.events import PromptLogprobs, ReplyEvent, Vector
from callgate_router.replies.reply import Reply
from callgate_router.service.router import Router

_BYTES_PER_EVENT = 100  # A rough figure, which decides only whether a thread is worth it.


@dataclass(frozen=True)
class PendingResponse:
    """What an endpoint returns.

    `store` saves a stored response. It runs before the client sees the end, so that the client's
    next request finds the response.
    """

    router: Router
    reply: Reply
    serializer: WholeSerializer
    store: Callable[[], Awaitable[None]] | None = None

    @property
    def stream_serializer(self) -> ReplySerializer:
        assert self.serializer.streaming
        return cast(ReplySerializer, self.serializer)

    async def full_body(self) -> bytes:
        """Run the reply, and give the body of a response that is not streamed."""
        choices = await self.reply.all_events()
        usage = self.reply.usage
        serialize = partial(self.serializer.full_body, choices, usage)
        size = sum(_rough_size(event) for events in choices for event in events)
        size += sum(map(len, usage.prompts))
        body = await self.router.in_thread_if_large(self.reply.accounting.tenant, size, serialize)
        await self._store_if_asked()
        return body

    async def stream_end(self) -> bytes:
        """The last bytes of a stream whose reply has finished."""
        last = self.stream_serializer.stream_end(self.reply.usage)
        await self._store_if_asked()
        return last

    async def _store_if_asked(self) -> None:
        if self.store:
            await self.store()


def _rough_size(event: ReplyEvent) -> int:
    if type(event) is Vector:
        return len(event.data)
    return _BYTES_PER_EVENT * (event.size if type(event) is PromptLogprobs else 1)
