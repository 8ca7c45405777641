"""What the two ends of a link say to each other."""

from typing import Self

from msgspec import Struct, msgpack

from callgate_router.engine import Generation, Output
from callgate_router.errors import EngineGone, EngineLost, RequestError
from callgate_router.ids import pack

_KINDS = {kind.__name__: kind for kind in (RequestError, EngineLost, EngineGone)}


class Invitation(Struct, frozen=True):
    """All that an engine needs to connect to a router. It travels only inside a Serve call."""

    endpoint: str
    key: bytes
    link: bytes


class Failure(Struct, frozen=True):
    kind: str
    arguments: tuple[str, str | None, int, str | None]

    @classmethod
    def of(cls, error: RequestError) -> Self:
        return cls(type(error).__name__, (error.message, error.param, error.status, error.code))

    def error(self) -> RequestError:
        return _KINDS[self.kind](*self.arguments)


class Step(Struct, array_like=True):
    """An empty one is a sign of life."""

    outputs: list[tuple[str, Output]] = []
    failures: list[tuple[str, Failure]] = []
    others: int = 0  # The requests that other routers have on this replica.


Order = Generation | str  # One to start, or the id of one to abort.

encode = msgpack.Encoder(enc_hook=bytes).encode
decode_order = msgpack.Decoder(Order, dec_hook=lambda kind, data: pack(data)).decode
decode_step = msgpack.Decoder(Step).decode
