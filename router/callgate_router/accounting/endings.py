"""How a request has ended, as its usage record says it."""

from typing import NamedTuple

from callgate_router.core.errors import RequestError
from callgate_router.core.usage_record import RequestOutcome

_CLIENT_CLOSED_REQUEST = 499  # nginx's status for a client that left. It is recorded, never sent.


class Ending(NamedTuple):
    """For a stream, the `status` may differ from the 200 that was sent."""

    status: int
    error_code: str | None = None

    @property
    def outcome(self) -> RequestOutcome:
        if self.status == 200:
            return "ok"
        if self.status == _CLIENT_CLOSED_REQUEST:
            return "cancelled"
        return "refused" if self.status < 500 else "failed"


FINISHED = Ending(200)


def ending_of(error: BaseException | None) -> Ending:
    """Return the ending of a request that did not finish. With no error, its client has left."""
    if isinstance(error, RequestError):
        return Ending(error.status, error.code)
    return Ending(500 if isinstance(error, Exception) else _CLIENT_CLOSED_REQUEST)
