"""What the tables of routes have in common."""

from collections.abc import Awaitable, Callable

import msgspec
from starlette.requests import Request
from starlette.responses import Response

Handler = Callable[[Request], Awaitable[Response]]
RouteTable = list[tuple[str, str, Handler]]
"""The method, the path and the handler of each route."""


def json_response(content: object, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), headers=headers, media_type="application/json")
