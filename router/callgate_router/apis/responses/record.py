"""A stored response. A later release must go on reading every version."""

import msgspec
from msgspec import Raw, Struct

from callgate_router.apis.responses.items import Item, read_item
from callgate_router.apis.wire import Json
from callgate_router.errors import RequestError

VERSION = 1


class _Versioned(Struct):
    version: int


class _Response(Struct):
    output: list[Json]


class Record(Struct):
    """It has the whole history, so it does not depend on earlier responses, which expire first."""

    version: int
    input: list[Item]
    response: Raw

    @property
    def output(self) -> list[Json]:
        return msgspec.json.decode(self.response, type=_Response).output

    @property
    def history(self) -> list[Item]:
        return [*self.input, *filter(None, (read_item(each, "output") for each in self.output))]


def write_record(items: list[Item], response: Json) -> bytes:
    return msgspec.json.encode(Record(VERSION, items, Raw(msgspec.json.encode(response))))


def read_record(data: bytes) -> Record:
    if msgspec.json.decode(data, type=_Versioned).version > VERSION:
        raise RequestError("That response was stored by a later release of Callgate.", status=409)
    return msgspec.json.decode(data, type=Record)
