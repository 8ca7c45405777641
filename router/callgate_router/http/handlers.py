"""What the tables of routes have in common."""

from collections.abc import Awaitable, Callable

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from callgate_router.core.errors import RequestError
from callgate_router.storage.paging import Page

_MAX_PAGE = 1000

Handler = Callable[[Request], Awaitable[Response]]
RouteTable = list[tuple[str, str, Handler]]
"""The method, the path and the handler of each route."""


def json_response(content: object, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), headers=headers, media_type="application/json")


def read_page(request: Request, default_limit: int) -> Page:
    """A larger limit than `_MAX_PAGE` gives a page of that size, and `has_more`."""
    params = request.query_params
    limit = params.get("limit", str(default_limit))
    if not (limit.isdecimal() and len(limit) < 10 and int(limit)):
        raise RequestError("`limit` must be a positive number.", "limit")
    if params.get("order", "desc") not in ("asc", "desc"):
        raise RequestError("`order` must be asc or desc.", "order")
    return Page(
        limit=min(int(limit), _MAX_PAGE),
        after=params.get("after"),
        newest_first=params.get("order") != "asc",
    )
