"""The routes that describe the server itself: `/version` and `/openapi.json`."""

import re
from collections import defaultdict
from importlib.metadata import version

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from callgate_router.apis.anthropic.request import CountTokensBody, MessagesBody
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.completions import CompletionBody
from callgate_router.apis.openai.tokenize import DetokenizeBody, TokenizeBody
from callgate_router.apis.pooling.embeddings import EmbeddingsBody
from callgate_router.apis.pooling.scores import RerankBody, ScoreBody
from callgate_router.apis.responses.request import ResponsesBody
from callgate_router.apis.serializer import Json
from callgate_router.http.handlers import RouteTable, json_response

# The type of a route's body, by the end of its path.
_BODY_TYPES = {
    "/chat/completions": ChatBody,
    "/v1/completions": CompletionBody,
    "/messages": MessagesBody,
    "/count_tokens": CountTokensBody,
    "/responses": ResponsesBody,
    "/input_tokens": ResponsesBody,
    "/embeddings": EmbeddingsBody,
    "/rerank": RerankBody,
    "/score": ScoreBody,
    "/tokenize": TokenizeBody,
    "/detokenize": DetokenizeBody,
}
_PATH_PARAMETER = re.compile(r"{(\w+)(?::path)?}")
_RESPONSES = {"200": {"description": "Success."}, "default": {"description": "An error."}}


class DescriptionRoutes:
    """The handlers of those two. `others` are all other routes."""

    def __init__(self, others: RouteTable) -> None:
        self.table: RouteTable = [
            ("GET", "/version", self.version),
            ("GET", "/openapi.json", self.openapi),
        ]
        self._version = version("callgate")
        self._document = msgspec.json.encode(_openapi(others + self.table, self._version))

    async def version(self, request: Request) -> Response:
        return json_response({"version": self._version})

    async def openapi(self, request: Request) -> Response:
        return Response(self._document, media_type="application/json")


def _openapi(routes: RouteTable, version: str) -> Json:
    references, schemas = msgspec.json.schema_components(
        _BODY_TYPES.values(), ref_template="#/components/schemas/{name}"
    )
    paths: defaultdict[str, Json] = defaultdict(dict)
    for method, path, _ in routes:
        operation: Json = {"responses": _RESPONSES}
        if names := _PATH_PARAMETER.findall(path):
            operation["parameters"] = [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in names
            ]
        for ending, reference in zip(_BODY_TYPES, references, strict=True):
            if path.endswith(ending):
                content = {"application/json": {"schema": reference}}
                operation["requestBody"] = {"required": True, "content": content}
        paths[_PATH_PARAMETER.sub(r"{\1}", path)][method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Callgate", "version": version},
        "paths": paths,
        "security": [{"key": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }
