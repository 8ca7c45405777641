"""The routes that generate, apart from HTTP: each takes a body and gives the reply with its wire."""

from collections.abc import Awaitable, Callable

from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.chat_wire import ChatWire
from callgate_router.apis.openai.completions import CompletionBody, CompletionWire
from callgate_router.apis.wire import Wire
from callgate_router.errors import RequestError
from callgate_router.replies.reply import Reply
from callgate_router.router import Router

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"


async def _chat(router: Router, raw: bytes) -> tuple[Reply, Wire]:
    body = decode(raw, ChatBody)
    model = router.model(body.model)
    return await router.reply(body.request()), ChatWire(body, body.model or model.config.name)


async def _complete(router: Router, raw: bytes) -> tuple[Reply, Wire]:
    body = decode(raw, CompletionBody)
    model = router.model(body.model)
    reply = await router.reply(body.request())
    return reply, CompletionWire(body, body.model or model.config.name, model.tokenizer.decode)


ENDPOINTS: dict[str, Callable[[Router, bytes], Awaitable[tuple[Reply, Wire]]]] = {CHAT: _chat, COMPLETIONS: _complete}


async def answer(router: Router, url: str, raw: bytes) -> bytes:
    """The whole reply, for callers that cannot stream."""
    reply, wire = await ENDPOINTS[url](router, raw)
    if wire.streaming:
        raise RequestError("`stream` needs the server. Here every reply is whole.", "stream")
    return wire.whole(await reply.whole(), reply.usage)
