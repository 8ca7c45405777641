"""The routes that tenants use."""

import time
from datetime import UTC, datetime
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from callgate_router.apis.serializer import Json
from callgate_router.core.errors import no_replica, unsupported
from callgate_router.http.handlers import RouteTable, json_response, read_page
from callgate_router.http.reply_response import ReplyResponse
from callgate_router.http.request_body import read_body
from callgate_router.models.catalog import Catalog
from callgate_router.service.endpoints import ENDPOINTS, prepare_response
from callgate_router.service.router import Router
from callgate_router.service.stored_responses import (
    delete_response,
    list_input_items,
    retrieve_response,
)
from callgate_router.service.tokenization import TOKENIZATION_ENDPOINTS
from callgate_router.service.usage import report_usage

_ITEMS_PER_PAGE = 20


class Routes:
    """The handlers of the routes that tenants use. `table` has each one's method and path.

    The middleware has already put the `tenant` into the request's scope, and for a request that
    runs a model also its `accounting`.
    """

    def __init__(self, router: Router) -> None:
        self._router = router
        self._created = int(time.time())
        self.table: RouteTable = [
            *(("POST", url, partial(self.generate, url)) for url in ENDPOINTS),
            *(("POST", url, partial(self.tokenize, url)) for url in TOKENIZATION_ENDPOINTS),
            ("GET", "/v1/responses/{id}", self.retrieve),
            ("DELETE", "/v1/responses/{id}", self.delete),
            ("GET", "/v1/responses/{id}/input_items", self.input_items),
            ("GET", "/v1/models", self.models),
            ("GET", "/v1/models/{name:path}", self.model),
            ("GET", "/v1/usage", self.usage),
        ]

    async def generate(self, url: str, request: Request) -> Response:
        raw = await read_body(request)
        response = await prepare_response(
            router=self._router, url=url, accounting=request["accounting"], raw=raw
        )
        return ReplyResponse(response)

    async def tokenize(self, url: str, request: Request) -> Response:
        router, tenant = self._router, request["tenant"]
        async with router.within_limits(tenant) as headers:
            raw = await read_body(request)
            body = await TOKENIZATION_ENDPOINTS[url](router, tenant, raw)
        return Response(body, headers=headers, media_type="application/json")

    async def retrieve(self, request: Request) -> Response:
        if request.query_params.get("stream") == "true":
            raise unsupported("stream")
        tenant = request["tenant"]
        async with self._router.within_limits(tenant) as headers:
            record = await retrieve_response(self._router, tenant, request.path_params["id"])
        return Response(bytes(record.response), headers=headers, media_type="application/json")

    async def input_items(self, request: Request) -> Response:
        router, tenant = self._router, request["tenant"]
        page = read_page(request, _ITEMS_PER_PAGE)
        async with router.within_limits(tenant) as headers:
            body = await list_input_items(router, tenant, request.path_params["id"], page)
        return Response(body, headers=headers, media_type="application/json")

    async def delete(self, request: Request) -> Response:
        id = request.path_params["id"]
        async with self._router.within_limits(request["tenant"]) as headers:
            await delete_response(self._router, request["tenant"], id)
        return json_response({"id": id, "object": "response", "deleted": True}, headers)

    async def usage(self, request: Request) -> Response:
        tenant = request["tenant"]
        async with self._router.within_limits(tenant) as headers:
            report = await report_usage(self._router, request.query_params, tenant)
        return json_response(report, headers)

    async def models(self, request: Request) -> Response:
        catalog = self._router.catalog
        cards = [
            self._model_card(catalog, name, context_length)
            for name in catalog.names_for(request["tenant"])
            if (context_length := catalog.context_length(name))
        ]
        return json_response({"object": "list", "data": cards, "has_more": False})

    async def model(self, request: Request) -> Response:
        catalog = self._router.catalog
        name = catalog.resolve(request.path_params["name"], request["tenant"])
        context_length = catalog.context_length(name)
        if not context_length:
            raise no_replica()
        return json_response(self._model_card(catalog, name, context_length))

    def _model_card(self, catalog: Catalog, name: str, context_length: int) -> Json:
        """A model's entry, with the fields that Anthropic, OpenAI and vLLM each have."""
        version = catalog.main_model(name).current
        return {
            "type": "model",
            "display_name": name,
            "created_at": datetime.fromtimestamp(self._created, UTC),
            "lifecycle": "active",
            "max_input_tokens": context_length,
            "id": name,
            "object": "model",
            "created": self._created,
            "owned_by": "callgate",
            "max_model_len": context_length,
            "task": version.model.task if version else None,
        }
