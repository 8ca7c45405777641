"""The endpoints that run a model, without HTTP. Each turns a body into a pending response."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec import Struct

from callgate_router.accounting.endings import ending_of
from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.apis.anthropic.request import MessagesBody
from callgate_router.apis.anthropic.serializer import MessagesSerializer
from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.chat_serializer import ChatSerializer
from callgate_router.apis.openai.completions import CompletionBody, CompletionSerializer
from callgate_router.apis.pooling.embeddings import EmbeddingsBody, EmbeddingsSerializer
from callgate_router.apis.pooling.scores import (
    RerankBody,
    RerankSerializer,
    ScoreBody,
    ScoreSerializer,
)
from callgate_router.apis.serializer import WholeSerializer
from callgate_router.core.errors import RequestError
from callgate_router.service.pending_response import PendingResponse
from callgate_router.service.router import Router
from callgate_router.service.stored_responses import create_response
from callgate_router.tenants.caller import Caller

Endpoint = Callable[[Router, RequestAccounting, bytes], Awaitable[PendingResponse]]
_Translation = Callable[[Router, RequestAccounting, bytes], PendingResponse]
_Body = TypeVar("_Body", bound=CompletionBody | EmbeddingsBody | RerankBody | ScoreBody)

# A smaller body is decoded before the tenant's limits are checked, so that a 429 names its model.
_MAX_UNCOUNTED_BODY_BYTES = 2**20


class _ModelOnly(Struct):
    model: str | None = None


def _chat(router: Router, accounting: RequestAccounting, raw: bytes) -> PendingResponse:
    body = router.bodies.decode(raw, ChatBody, "messages", accounting.tenant.name)
    name = router.note_name(body.model, accounting)
    reply = router.reply(body.to_request(), accounting)
    return PendingResponse(router, reply, ChatSerializer(body, name))


def _messages(router: Router, accounting: RequestAccounting, raw: bytes) -> PendingResponse:
    body = router.bodies.decode(raw, MessagesBody, "messages", accounting.tenant.name)
    name = body.model or router.note_name(None, accounting)
    reply = router.reply(body.to_request(), accounting)
    return PendingResponse(router, reply, MessagesSerializer(body, name))


def _stateless(translate: _Translation) -> Endpoint:
    """The endpoint of an API that needs nothing but the body."""

    async def endpoint(
        router: Router, accounting: RequestAccounting, raw: bytes
    ) -> PendingResponse:
        work = partial(translate, router, accounting, raw)
        return await router.in_thread_if_large(accounting.tenant, len(raw), work)

    return endpoint


def _plain(body_type: type[_Body], serializer: Callable[[_Body, str], WholeSerializer]) -> Endpoint:
    """The endpoint of an API whose serializer needs only the body and the model's name."""

    def translate(router: Router, accounting: RequestAccounting, raw: bytes) -> PendingResponse:
        body = decode(raw, body_type)
        name = router.note_name(body.model, accounting)
        reply = router.reply(body.to_request(), accounting)
        return PendingResponse(router, reply, serializer(body, name))

    return _stateless(translate)


_RERANK = _plain(RerankBody, RerankSerializer)
_SCORE = _plain(ScoreBody, ScoreSerializer)
ENDPOINTS: dict[str, Endpoint] = {
    "/v1/chat/completions": _stateless(_chat),
    "/v1/completions": _plain(CompletionBody, CompletionSerializer),
    "/v1/messages": _stateless(_messages),
    "/v1/responses": create_response,
    "/v1/embeddings": _plain(EmbeddingsBody, EmbeddingsSerializer),
    "/v1/rerank": _RERANK,
    "/v2/rerank": _RERANK,
    "/rerank": _RERANK,
    "/v1/score": _SCORE,
    "/score": _SCORE,
}


async def prepare_response(
    router: Router, url: str, accounting: RequestAccounting, raw: bytes
) -> PendingResponse:
    """Turn the body that was sent to one of the `ENDPOINTS` into a response that has not begun."""
    if len(raw) > _MAX_UNCOUNTED_BODY_BYTES:
        await accounting.check_limits()
    try:
        response = await ENDPOINTS[url](router, accounting, raw)
    except RequestError:
        # The usage record names the model even if another field is at fault.
        with suppress(RequestError):
            read_name = partial(decode, raw, _ModelOnly)
            body = await router.in_thread_if_large(accounting.tenant, len(raw), read_name)
            router.note_name(body.model, accounting)
        raise
    accounting.reply_id = response.serializer.id
    router.open_requests.replies.add(response.reply)
    return response


async def answer(router: Router, url: str, raw: bytes, caller: Caller | None = None) -> bytes:
    """The whole body of the reply to a request that has no connection, such as a batch's."""
    accounting = router.begin_request(caller or Caller())
    try:
        response = await prepare_response(router, url, accounting, raw)
        if response.serializer.streaming:
            raise RequestError(
                "`stream` cannot be used here, where every reply is whole.", "stream"
            )
        return await response.full_body()
    except BaseException as error:
        await accounting.close(ending_of(error))
        raise
