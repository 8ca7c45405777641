"""The format in which a response is stored. A later release must go on reading every version."""

import msgspec
from msgspec import Raw, Struct

from callgate_router.apis.responses.items import Item, read_item
from callgate_router.apis.serializer import Json
from callgate_router.core.errors import RequestError

VERSION = 1


class _VersionOnly(Struct):
    """The one field that a record of any version has."""

    version: int


class _OutputOnly(Struct):
    """The one field of a stored response that a later request needs."""

    output: list[Json]


class Record(Struct):
    """A stored response, with the conversation that led to it.

    `input` is the whole conversation, and not only the last request's part of it. So a record does
    not depend on those of earlier responses, which expire before it.
    """

    version: int
    input: list[Item]
    response: Raw  # The response object, as the client got it.

    @property
    def output(self) -> list[Json]:
        """The response's output items, in the API's own shape."""
        return msgspec.json.decode(self.response, type=_OutputOnly).output

    @property
    def history(self) -> list[Item]:
        """The input and then the output: the conversation that a later request continues."""
        output_items = (read_item(raw_item, "output") for raw_item in self.output)
        return self.input + [item for item in output_items if item]


def encode_record(items: list[Item], response: Json) -> bytes:
    """Encode a response, with the items that were its input, for storage."""
    record = Record(version=VERSION, input=items, response=Raw(msgspec.json.encode(response)))
    return msgspec.json.encode(record)


def decode_record(data: bytes) -> Record:
    """Decode a stored response, or raise `RequestError` if its version is too new to read."""
    if msgspec.json.decode(data, type=_VersionOnly).version > VERSION:
        raise RequestError("That response was stored by a later release of Callgate.", status=409)
    return msgspec.json.decode(data, type=Record)
