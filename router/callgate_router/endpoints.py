"""The routes that generate, apart from HTTP: each takes a body and gives the reply with its wire."""

from collections.abc import Awaitable, Callable
from functools import partial

from callgate_router.apis.anthropic.request import MessagesBody
from callgate_router.apis.anthropic.wire import MessagesWire
from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.chat_wire import ChatWire
from callgate_router.apis.openai.completions import CompletionBody, CompletionWire
from callgate_router.caller import Caller
from callgate_router.errors import RequestError
from callgate_router.exchange import Exchange
from callgate_router.router import Router
from callgate_router.stored_responses import respond

Endpoint = Callable[[Router, Caller, bytes], Awaitable[Exchange]]


def _chat(router: Router, caller: Caller, raw: bytes) -> Exchange:
    body = decode(raw, ChatBody)
    model = router.model(body.model, caller.tenant)
    return Exchange(router.reply(body.request(), caller), ChatWire(body, body.model or model.config.name))


def _complete(router: Router, caller: Caller, raw: bytes) -> Exchange:
    body = decode(raw, CompletionBody)
    model = router.model(body.model, caller.tenant)
    reply = router.reply(body.request(), caller)
    return Exchange(reply, CompletionWire(body, body.model or model.config.name, model.tokenizer.decode))


def _message(router: Router, caller: Caller, raw: bytes) -> Exchange:
    body = decode(raw, MessagesBody)
    wire = MessagesWire(body.model or router.model(None, caller.tenant).config.name, bool(body.stream))
    return Exchange(router.reply(body.request(), caller), wire)


def _stateless(translate: Callable[[Router, Caller, bytes], Exchange]) -> Endpoint:
    return lambda router, caller, raw: router.read(caller.tenant, len(raw), partial(translate, router, caller, raw))


ENDPOINTS: dict[str, Endpoint] = {
    "/v1/chat/completions": _stateless(_chat),
    "/v1/completions": _stateless(_complete),
    "/v1/messages": _stateless(_message),
    "/v1/responses": respond,
}


async def answer(router: Router, url: str, raw: bytes) -> bytes:
    """The whole reply, for use without a server."""
    exchange = await ENDPOINTS[url](router, Caller(), raw)
    if exchange.wire.streaming:
        raise RequestError("`stream` needs the server. Here every reply is whole.", "stream")
    return await exchange.whole()
