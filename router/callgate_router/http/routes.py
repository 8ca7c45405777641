"""The routes that tenants use."""

import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from callgate_router import stored_responses
from callgate_router.apis.anthropic.request import CountBody
from callgate_router.apis.body import decode
from callgate_router.apis.openai.tokens import DetokenizeBody, TokenizeBody
from callgate_router.apis.wire import Json
from callgate_router.caller import Caller
from callgate_router.endpoints import ENDPOINTS
from callgate_router.errors import unsupported
from callgate_router.http.incoming import read_body
from callgate_router.http.response import ReplyResponse
from callgate_router.logs import x_request_id
from callgate_router.model import Model
from callgate_router.router import Router

Endpoint = Callable[[Request], Awaitable[Response]]


class Routes:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._created = int(time.time())
        self.table: tuple[tuple[str, str, Endpoint], ...] = (
            *(("POST", url, partial(self.generate, url)) for url in ENDPOINTS),
            ("GET", "/v1/responses/{id}", self.retrieve),
            ("DELETE", "/v1/responses/{id}", self.delete),
            ("POST", "/v1/messages/count_tokens", self.count_tokens),
            ("GET", "/v1/models", self.models),
            ("GET", "/v1/models/{name:path}", self.model),
            ("POST", "/tokenize", self.tokenize),
            ("POST", "/detokenize", self.detokenize),
        )

    async def generate(self, url: str, request: Request) -> Response:
        caller = Caller(request["tenant"], x_request_id.get(), request.headers.get("traceparent"))
        return ReplyResponse(await ENDPOINTS[url](self._router, caller, await read_body(request)))

    async def retrieve(self, request: Request) -> Response:
        if request.query_params.get("stream") == "true":
            raise unsupported("stream")
        record = await stored_responses.retrieve(self._router, request["tenant"], request.path_params["id"])
        return Response(bytes(record.response), media_type="application/json")

    async def delete(self, request: Request) -> Response:
        await stored_responses.delete(self._router, request["tenant"], id := request.path_params["id"])
        return _json({"id": id, "object": "response", "deleted": True})

    async def count_tokens(self, request: Request) -> Response:
        raw, tenant = await read_body(request), request["tenant"]

        def work() -> Response:
            body = decode(raw, CountBody)
            ids = self._router.model(body.model, tenant).encode(body.conversation(), tenant.salt(body.cache_salt))
            return _json({"input_tokens": len(ids)})

        return await self._router.in_thread(tenant, work)

    async def models(self, request: Request) -> Response:
        cards = [self._card(name, model) for name, model in self._router.models(request["tenant"]).items()]
        return _json({"object": "list", "data": cards, "has_more": False})

    async def model(self, request: Request) -> Response:
        name = request.path_params["name"]
        return _json(self._card(name, self._router.model(name, request["tenant"])))

    async def tokenize(self, request: Request) -> Response:
        raw, tenant = await read_body(request), request["tenant"]
        body = decode(raw, TokenizeBody)
        model = self._router.model(body.model, tenant)

        def work() -> Response:
            ids = model.encode(body.neutral(raw), tenant.salt(body.cache_salt)).tolist()
            spellings = model.tokenizer.spellings(ids) if body.return_token_strs else None
            return _json(
                {"count": len(ids), "max_model_len": model.context_length, "tokens": ids, "token_strs": spellings}
            )

        return await self._router.in_thread(tenant, work)

    async def detokenize(self, request: Request) -> Response:
        body = decode(await read_body(request), DetokenizeBody)
        model = self._router.model(body.model, request["tenant"])

        def work() -> Response:
            model.check_ids(body.tokens, "tokens")
            return _json({"prompt": model.tokenizer.decode(body.tokens)})

        return await self._router.in_thread(request["tenant"], work)

    def _card(self, name: str, model: Model) -> Json:
        """With the fields of OpenAI, Anthropic and vLLM."""
        return {
            "type": "model",
            "display_name": name,
            "created_at": datetime.fromtimestamp(self._created, UTC),
            "lifecycle": "active",
            "max_input_tokens": model.context_length,
            "id": name,
            "object": "model",
            "created": self._created,
            "owned_by": "callgate",
            "max_model_len": model.context_length,
        }


def _json(content: Json) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
