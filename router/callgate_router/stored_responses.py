"""The Responses API's memory: what a request takes from earlier responses, and what it leaves."""

from functools import partial

from callgate_router.apis.body import MAX_BODY_BYTES, decode
from callgate_router.apis.responses.items import Item
from callgate_router.apis.responses.record import Record, read_record, write_record
from callgate_router.apis.responses.request import ResponsesBody
from callgate_router.apis.responses.wire import ResponsesWire, response_of
from callgate_router.apis.wire import Json
from callgate_router.caller import Caller
from callgate_router.errors import RequestError
from callgate_router.exchange import Exchange
from callgate_router.router import Router
from callgate_router.tenants.tenant import Tenant


async def respond(router: Router, caller: Caller, raw: bytes) -> Exchange:
    tenant = caller.tenant
    body = await router.read(tenant, len(raw), partial(decode, raw, ResponsesBody))
    name = router.model(body.model, tenant).config.name
    earlier = b""
    if body.previous_response_id:
        earlier = await _found(router, tenant, body.previous_response_id, "previous_response_id")
    referred = await _referred(router, tenant, body.references)

    def translate() -> Exchange:
        items = [*(read_record(earlier).history if earlier else ()), *body.items(referred)]
        toolbox = body.toolbox(items)
        wire = ResponsesWire(body, body.model or name, toolbox)
        keep = None if body.store is False else partial(_keep, router, tenant, items, wire)
        return Exchange(router.reply(body.request(items, toolbox), caller), wire, keep)

    return await router.read(tenant, len(raw) + len(earlier), translate)


async def retrieve(router: Router, tenant: Tenant, id: str) -> Record:
    return read_record(await _found(router, tenant, id, "response_id"))


async def delete(router: Router, tenant: Tenant, id: str) -> None:
    if not await router.archive.delete(tenant.name, id[:100]):
        raise _missing(id, "response_id")


async def _keep(router: Router, tenant: Tenant, items: list[Item], wire: ResponsesWire) -> None:
    await router.archive.put(tenant.name, wire.response["id"], write_record(items, wire.response))


async def _referred(router: Router, tenant: Tenant, ids: list[str]) -> dict[str, Json]:
    items: dict[str, Json] = {}
    for id in ids:
        if id not in items and (record := await router.archive.get(tenant.name, response_of(id))):
            items |= {each["id"]: each for each in read_record(record).output}
        if id not in items:
            raise RequestError(f"No item with the id {id[:100]!r} is stored.", "input", 404, "item_not_found")
    sizes = {id: len(str(item)) for id, item in items.items()}
    if sum(sizes[id] for id in ids) > MAX_BODY_BYTES:
        raise RequestError(f"The stored items have over {MAX_BODY_BYTES} bytes.", "input", 413, "request_too_large")
    return items


async def _found(router: Router, tenant: Tenant, id: str, param: str) -> bytes:
    if not (record := await router.archive.get(tenant.name, id[:100])):
        raise _missing(id, param)
    return record


def _missing(id: str, param: str) -> RequestError:
    message = f"No response with the id {id[:100]!r} is stored. It may have expired, or have been displaced."
    if param == "response_id":
        return RequestError(message, param, 404, "response_not_found")
    return RequestError(message, param, 400, "previous_response_not_found")
