"""The routes that generate, apart from HTTP: each takes a body and gives the reply with its wire."""

from collections.abc import Callable

from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.chat_wire import ChatWire
from callgate_router.apis.openai.completions import CompletionBody, CompletionWire
from callgate_router.apis.wire import Wire
from callgate_router.errors import RequestError
from callgate_router.replies.reply import Reply
from callgate_router.router import Router
from callgate_router.tenants.tenant import ANYONE, Tenant

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"


def _chat(router: Router, tenant: Tenant, raw: bytes) -> tuple[Reply, Wire]:
    body = decode(raw, ChatBody)
    model = router.model(body.model, tenant)
    return router.reply(body.request(), tenant), ChatWire(body, body.model or model.config.name)


def _complete(router: Router, tenant: Tenant, raw: bytes) -> tuple[Reply, Wire]:
    body = decode(raw, CompletionBody)
    model = router.model(body.model, tenant)
    reply = router.reply(body.request(), tenant)
    return reply, CompletionWire(body, body.model or model.config.name, model.tokenizer.decode)


ENDPOINTS: dict[str, Callable[[Router, Tenant, bytes], tuple[Reply, Wire]]] = {CHAT: _chat, COMPLETIONS: _complete}


async def answer(router: Router, url: str, raw: bytes) -> bytes:
    """The whole reply, for use without a server."""
    reply, wire = ENDPOINTS[url](router, ANYONE, raw)
    if wire.streaming:
        raise RequestError("`stream` needs the server. Here every reply is whole.", "stream")
    return wire.whole(await reply.whole(), reply.usage)
