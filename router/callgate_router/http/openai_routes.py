"""OpenAI's routes, and vLLM's two for the tokenizer."""

import asyncio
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
from callgate_router.router import Router

Endpoint = Callable[[Request], Awaitable[Response]]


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
        return ReplyResponse(*await ENDPOINTS[url](self._router, await read_body(request)))

    async def models(self, request: Request) -> Response:
        return _json({"object": "list", "data": [self._card(name) for name in self._router.models]})

    async def model(self, request: Request) -> Response:
        return _json(self._card(request.path_params["name"]))

    async def tokenize(self, request: Request) -> Response:
        raw = await read_body(request)
        body = decode(raw, TokenizeBody)
        model = self._router.model(body.model)
        ids = await asyncio.to_thread(model.encode, body.neutral(raw), body.cache_salt)
        spellings = model.tokenizer.spellings(ids) if body.return_token_strs else None
        return _json(
            {"count": len(ids), "max_model_len": model.context_length, "tokens": ids.tolist(), "token_strs": spellings}
        )

    async def detokenize(self, request: Request) -> Response:
        body = decode(await read_body(request), DetokenizeBody)
        model = self._router.model(body.model)
        model.check_ids(body.tokens, "tokens")
        return _json({"prompt": await asyncio.to_thread(model.tokenizer.decode, body.tokens)})

    def _card(self, name: str) -> Json:
        length = self._router.model(name).context_length
        return {
            "id": name,
            "object": "model",
            "created": self._created,
            "owned_by": "callgate",
            "max_model_len": length,
        }


def _json(content: Json) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
