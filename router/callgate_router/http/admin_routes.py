"""The admins' routes for what is in the database. Each action is logged with who took it."""

import logging

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from callgate_router.apis.body import decode
from callgate_router.http.handlers import RouteTable, json_response
from callgate_router.http.request_body import read_body
from callgate_router.service import key_administration
from callgate_router.service.inspection import inspect_request
from callgate_router.service.key_administration import KeyBody
from callgate_router.service.router import Router
from callgate_router.service.usage import import_usage, report_usage

logger = logging.getLogger(__name__)

_WITHOUT_KEY = "(no key)"
_NOT_CACHED = {"cache-control": "no-store"}


class AdminRoutes:
    """The handlers of those routes. The middleware has checked the key."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self.table: RouteTable = [
            ("GET", "/admin/usage", self.usage),
            ("POST", "/admin/usage/import", self.import_usage),
            ("GET", "/admin/requests/{id}", self.inspect),
            ("POST", "/admin/keys", self.issue_key),
            ("GET", "/admin/keys", self.list_keys),
            ("DELETE", "/admin/keys/{id}", self.revoke_key),
        ]

    async def usage(self, request: Request) -> Response:
        report = await report_usage(self._router, request.query_params, tenant=None)
        _log_action(request, "read the usage")
        return json_response(report)

    async def import_usage(self, request: Request) -> Response:
        result = await import_usage(self._router, await read_body(request))
        _log_action(request, f"imported {result.imported} usage records")
        return json_response(result)

    async def inspect(self, request: Request) -> Response:
        record, capture = await inspect_request(self._router, request.path_params["id"])
        content = msgspec.to_builtins(record)
        if capture:
            content |= {
                "prompt": capture.prompt,
                "output": capture.choices[0].output if capture.choices else "",
                "choices": capture.choices,
                "case": capture.case,
            }
        part = "the record and the capture" if capture else "the record"
        _log_action(request, f"read {part} of {record.id!r}, of the tenant {record.tenant!r}")
        return json_response(content, _NOT_CACHED)

    async def issue_key(self, request: Request) -> Response:
        body = decode(await read_body(request), KeyBody)
        key = await key_administration.issue_key(self._router, body, _admin_of(request))
        _log_action(request, f"issued {key['id']}, named {key['name']!r}, to {key['tenant']!r}")
        return json_response(key, _NOT_CACHED)

    async def list_keys(self, request: Request) -> Response:
        keys = await key_administration.list_keys(self._router)
        _log_action(request, "listed the issued keys")
        return json_response({"object": "list", "data": keys})

    async def revoke_key(self, request: Request) -> Response:
        id = request.path_params["id"]
        key = await key_administration.revoke_key(self._router, id, _admin_of(request))
        _log_action(request, f"revoked {key['id']}, named {key['name']!r}, of {key['tenant']!r}")
        return json_response(key)


def _admin_of(request: Request) -> str:
    return request["key_name"] or _WITHOUT_KEY


def _log_action(request: Request, action: str) -> None:
    logger.warning("The admin %r %s.", _admin_of(request), action)
