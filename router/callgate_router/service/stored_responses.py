"""The Responses API's endpoints, which read earlier responses and store new ones."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from functools import partial

import msgspec

from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.apis.body import MAX_BODY_BYTES
from callgate_router.apis.responses.input_items import input_items
from callgate_router.apis.responses.items import Item
from callgate_router.apis.responses.record import Record, decode_record, encode_record
from callgate_router.apis.responses.request import ResponsesBody
from callgate_router.apis.responses.serializer import ResponsesSerializer, response_id_of
from callgate_router.apis.serializer import Json, list_object
from callgate_router.core.errors import RequestError, too_large
from callgate_router.core.request import Conversation
from callgate_router.service.pending_response import PendingResponse
from callgate_router.service.router import Router
from callgate_router.storage.paging import Page
from callgate_router.tenants.tenant import Tenant

_MAX_ID_LENGTH = 100  # A client's id is cut to this before it goes into a key or a message.


@dataclass(frozen=True)
class ResponsesInput:
    """A request's body, with what it refers to in the store."""

    body: ResponsesBody
    previous_record: bytes
    referenced_items: dict[str, Json]
    size: int  # Of all three, in bytes.

    def read_items(self) -> list[Item]:
        history = decode_record(self.previous_record).history if self.previous_record else []
        return [*history, *self.body.read_items(self.referenced_items)]

    def to_conversation(self) -> Conversation:
        items = self.read_items()
        return self.body.to_conversation(items, self.body.map_tools(items))


async def fetch_input(
    router: Router, tenant: Tenant, body: ResponsesBody, body_size: int
) -> ResponsesInput:
    previous = await _previous_record(router, tenant, body.previous_response_id)
    referenced, referenced_size = await _referenced_items(router, tenant, body.referenced_ids)
    size = body_size + len(previous) + referenced_size
    return ResponsesInput(body, previous, referenced, size=size)


async def create_response(
    router: Router, accounting: RequestAccounting, raw: bytes
) -> PendingResponse:
    tenant = accounting.tenant
    decode = partial(router.bodies.decode, raw, ResponsesBody, "input", tenant.name)
    body = await router.in_thread_if_large(tenant, len(raw), decode)
    name = router.note_name(body.model, accounting)
    input = await fetch_input(router, tenant, body, len(raw))
    size = input.size

    def translate() -> PendingResponse:
        items = input.read_items()
        tool_mapping = body.map_tools(items)
        serializer = ResponsesSerializer(body, name, tool_mapping)

        async def store() -> None:
            encode = partial(encode_record, items, serializer.response)
            record = await router.in_thread_if_large(tenant, size, encode)
            await router.response_store.put(tenant.name, serializer.response["id"], record)

        reply = router.reply(body.to_request(items, tool_mapping), accounting)
        return PendingResponse(router, reply, serializer, None if body.store is False else store)

    return await router.in_thread_if_large(tenant, size, translate)


async def list_input_items(router: Router, tenant: Tenant, id: str, page: Page) -> bytes:
    record = await retrieve_response(router, tenant, id)

    def write_page() -> bytes:
        items = input_items(id, record.input)
        if page.newest_first:
            items.reverse()
        ids = [item["id"] for item in items]
        if page.after and page.after not in ids:
            raise RequestError("`after` is not one of this response's input items.", "after")
        start = ids.index(page.after) + 1 if page.after else 0
        return msgspec.json.encode(list_object(items[start:], page.limit))

    return await router.in_thread(tenant, write_page)


async def retrieve_response(router: Router, tenant: Tenant, id: str) -> Record:
    record = await router.response_store.get(tenant.name, id[:_MAX_ID_LENGTH])
    if not record:
        raise _not_found(id)
    return await router.in_thread_if_large(tenant, len(record), partial(decode_record, record))


async def delete_response(router: Router, tenant: Tenant, id: str) -> None:
    if not await router.response_store.delete(tenant.name, id[:_MAX_ID_LENGTH]):
        raise _not_found(id)


async def _previous_record(router: Router, tenant: Tenant, id: str | None) -> bytes:
    """The record that `previous_response_id` names, or nothing if the request has no such field."""
    if not id:
        return b""
    record = await router.response_store.get(tenant.name, id[:_MAX_ID_LENGTH])
    if not record:
        raise RequestError(
            _not_found(id).message, "previous_response_id", code="previous_response_not_found"
        )
    return record


async def _referenced_items(
    router: Router, tenant: Tenant, ids: list[str]
) -> tuple[dict[str, Json], int]:
    """The stored output items that the input refers to, by id, and their size in bytes."""
    uses = Counter(ids)
    items: dict[str, Json] = {}
    size = 0
    for id in uses:
        if id in items:
            continue
        record = await router.response_store.get(tenant.name, response_id_of(id))
        found = await router.in_thread(tenant, partial(_items_in, record, uses)) if record else {}
        if id not in found:
            message = f"No item with the id {id[:_MAX_ID_LENGTH]!r} is stored."
            raise RequestError(message, param="input", status=404, code="item_not_found")
        items |= found
        size += sum(uses[id] * len(msgspec.json.encode(item)) for id, item in found.items())
        if size > MAX_BODY_BYTES:
            message = f"The stored items have over {MAX_BODY_BYTES} bytes."
            raise too_large(message, "input", status=413)
    return items, size


def _items_in(record: bytes, wanted_ids: Container[str]) -> dict[str, Json]:
    return {item["id"]: item for item in decode_record(record).output if item["id"] in wanted_ids}


def _not_found(id: str) -> RequestError:
    message = (
        f"No response with the id {id[:_MAX_ID_LENGTH]!r} is stored. "
        "It may have expired, or have been displaced."
    )
    return RequestError(message, param="response_id", status=404, code="response_not_found")
