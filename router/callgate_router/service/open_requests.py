"""The requests that a router has open, which it must see to their end when it stops."""

import asyncio
from weakref import WeakSet

from callgate_router.accounting.endings import ending_of
from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.core.errors import server_is_stopping
from callgate_router.replies.reply import Reply

_LAST_WRITES_S = 2  # For streams to send their error events.
_POLL_S = 0.05


class OpenRequests:
    """The open requests of all tenants. It is used only on the event loop."""

    def __init__(self) -> None:
        self.count = 0
        self.refuses_more = False
        # Those of the requests that run a model.
        self.accountings = WeakSet[RequestAccounting]()
        self.replies = WeakSet[Reply]()

    async def end_all(self) -> None:
        """End every reply with an error, and write the usage record of every request."""
        self.refuses_more = True
        for _ in range(int(_LAST_WRITES_S / _POLL_S)):
            if not self.count:
                break
            for reply in self.replies:
                reply.fail(server_is_stopping())
            await asyncio.sleep(_POLL_S)
        # What is left has not reached an engine, such as a request whose body is still arriving.
        for accounting in list(self.accountings):
            await accounting.close(ending_of(server_is_stopping()))
