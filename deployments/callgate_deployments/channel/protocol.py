"""The messages between a router and an engine replica. Each is a tagged struct, in msgpack.

1. The router gives the replica a `LinkAddress` in a Serve call, and the replica connects to it.
2. The replica says `Hello`. The router refuses one that has another `PROTOCOL_VERSION`.
3. The router sends orders: `Generate`, `TryGrammar`, `ReadImage` and `Abort`.
4. The replica sends reports: a `Step` whenever it has updates or news, and regular `Heartbeat`s.

A field with a default may be added at the end of a struct, since an older peer ignores it. Any
other change, here or to the structs of `core.engine`, needs a new version.
"""

from typing import Self

from msgspec import DecodeError, Struct, msgpack

from callgate_deployments.engines.interface import EngineInfo
from callgate_router.core.engine import Adapter, Generation, GrammarVerdict, Update
from callgate_router.core.errors import (
    Declined,
    EngineDown,
    EngineLost,
    Preempted,
    QueueFull,
    RequestError,
)
from callgate_router.core.ids import pack_ids
from callgate_router.core.images import ImageQuery, ImageTokens
from callgate_router.routing.replica_view import News

PROTOCOL_VERSION = 6
_VERSION_WITHOUT_HELLO = 1


class PromptForgotten(RequestError):
    """The answer to a `Generate` whose `beginning` the replica does not have."""


_ERROR_CLASSES = {
    error.__name__: error
    for error in (
        RequestError,
        Declined,
        EngineLost,
        EngineDown,
        QueueFull,
        Preempted,
        PromptForgotten,
    )
}


class LinkAddress(Struct, frozen=True):
    """All that a replica needs to connect to a router. It travels only inside a Serve call."""

    endpoint: str
    key: bytes  # The public key of the router's socket.
    link: bytes  # The id by which the router knows this connection.


class Beginning(Struct, frozen=True, array_like=True):
    """The first so many tokens of an earlier order's prompt."""

    order_id: str
    tokens: int


class Generate(Struct, frozen=True, array_like=True, tag="generate"):
    """An order to start a generation."""

    id: str  # It comes first in every order, so that even an undecodable order can be answered.
    generation: Generation
    beginning: Beginning | None = None  # What has been left out of the generation's prompt.


class TryGrammar(Struct, frozen=True, array_like=True, tag="try_grammar"):
    """An order to try a grammar. Its one update is a `GrammarVerdict`."""

    id: str
    tenant: str
    tag: str


class ReadImage(Struct, frozen=True, array_like=True, tag="read_image"):
    """An order to read an image. Its one update is its `ImageTokens`."""

    id: str
    query: ImageQuery


class Abort(Struct, frozen=True, array_like=True, tag="abort"):
    """An order to drop an earlier one. It gets no answer."""

    id: str


class Hello(Struct, frozen=True, array_like=True, tag="hello"):
    """A replica's first message."""

    version: int  # It stays the first field in every version.
    engine: EngineInfo


class Failed(Struct, frozen=True, array_like=True, tag="failed"):
    """The end of a generation that failed. It carries a `RequestError`."""

    error_class: str
    message: str
    param: str | None
    status: int
    code: str | None
    overflow: tuple[int, int] | None

    @classmethod
    def from_error(cls, error: RequestError) -> Self:
        return cls(
            error_class=type(error).__name__,
            message=error.message,
            param=error.param,
            status=error.status,
            code=error.code,
            overflow=error.overflow,
        )

    def to_error(self) -> RequestError:
        error_class = _ERROR_CLASSES.get(self.error_class, RequestError)
        error = error_class(self.message, param=self.param, status=self.status, code=self.code)
        error.overflow = self.overflow
        return error


Answer = Update | GrammarVerdict | ImageTokens | Failed


class Step(Struct, frozen=True, array_like=True, omit_defaults=True, tag="step"):
    """All updates from one turn of the replica's event loop, each with the id of its order."""

    updates: list[tuple[str, Answer]]
    other_requests: int  # How many interactive requests other routers have on this replica.
    news: list[News] = []  # They are applied before the updates.


class Heartbeat(Struct, frozen=True, array_like=True, tag="heartbeat"):
    """A sign of life, by which a router tells a long wait from a frozen or cut-off replica."""

    other_requests: int
    adapters: frozenset[Adapter] = frozenset()  # Those that the replica has loaded, or is loading.


class _AnyOrder(Struct, array_like=True):
    """The fields with which every order of every version begins."""

    tag: str
    id: str


class _AnyHello(Struct, array_like=True, tag="hello"):
    """The field with which the `Hello` of every version begins."""

    version: int


Work = Generate | TryGrammar | ReadImage
Order = Work | Abort
Report = Step | Heartbeat

# Packed token ids are the one type that msgspec does not know. They travel as their bytes.
encode = msgpack.Encoder(enc_hook=bytes).encode
decode_order = msgpack.Decoder(Order, dec_hook=lambda _, data: pack_ids(data)).decode
decode_hello = msgpack.Decoder(Hello).decode
decode_report = msgpack.Decoder(Report).decode


def id_of_order(message: bytes) -> str | None:
    """The id of the generation that an order is about, even if the rest cannot be decoded."""
    try:
        return msgpack.decode(message, type=_AnyOrder).id
    except DecodeError:
        return None


def version_of(first_message: bytes) -> int:
    """The protocol version of the replica that sent this as its first message."""
    try:
        return msgpack.decode(first_message, type=_AnyHello).version
    except DecodeError:
        return _VERSION_WITHOUT_HELLO
