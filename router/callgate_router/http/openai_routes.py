"""OpenAI's routes, and vLLM's two for the tokenizer."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from callgate_router.apis.body import decode
from callgate_router.apis.openai.envelope import Json
from callgate_router.apis.openai.tokens import DetokenizeBody, TokenizeBody
from callgate_router.endpoints import ENDPOINTS
from callgate_router.http.incoming import read_body
from callgate_router.http.response import ReplyResponse
from callgate_router.model import Model
from callgate_router.router import Router

Endpoint = Callable[[Request], Awaitable[Response]]
_LARGE_BODY = 2**19  # Checking a smaller one costs less than a thread does.


class OpenAIRoutes:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._created = int(time.time())
        self.table: tuple[tuple[str, str, Endpoint], ...] = (
            *(("POST", url, partial(self.generate, url)) for url in ENDPOINTS),
            ("GET", "/v1/models", self.models),
            ("GET", "/v1/models/{name:path}", self.model),
            ("POST", "/tokenize", self.tokenize),
            ("POST", "/detokenize", self.detokenize),
        )

    async def generate(self, url: str, request: Request) -> Response:
        raw, tenant = await read_body(request), request["tenant"]
        read = partial(ENDPOINTS[url], self._router, tenant, raw)
        return ReplyResponse(*(await self._router.in_thread(tenant, read) if len(raw) > _LARGE_BODY else read()))

    async def models(self, request: Request) -> Response:
        cards = [self._card(name, model) for name, model in self._router.models(request["tenant"]).items()]
        return _json({"object": "list", "data": cards})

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
        return {
            "id": name,
            "object": "model",
            "created": self._created,
            "owned_by": "callgate",
            "max_model_len": model.context_length,
        }


def _json(content: Json) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
