"""The routes of `/v1/files` and `/v1/batches`. Each counts as a request of its tenant."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from callgate_router.apis.body import decode
from callgate_router.apis.serializer import Json, list_object
from callgate_router.batch.files import delete_unused_file, read_file, store_upload
from callgate_router.batch.objects import batch_object, file_object
from callgate_router.batch.runner import BatchRunner
from callgate_router.batch.submission import BatchBody, create_batch
from callgate_router.http.handlers import RouteTable, json_response, read_page
from callgate_router.http.request_body import read_body
from callgate_router.http.uploads import uploaded_file
from callgate_router.service.router import Router
from callgate_router.storage import batches, files
from callgate_router.storage.database import Lane
from callgate_router.tenants.caller import Caller

_Action = Callable[[Request, Lane, str], Awaitable[Json | Response]]
"""Takes a request, and the lane and the name of its tenant."""

_FILES_PER_PAGE = 1000
_BATCHES_PER_PAGE = 20


class BatchRoutes:
    """The handlers of those routes. To a tenant, another's file or batch does not exist."""

    def __init__(self, router: Router, runner: BatchRunner) -> None:
        self._router = router
        self._runner = runner
        self._retention = router.config.retention
        actions: list[tuple[str, str, _Action]] = [
            ("POST", "/v1/files", self._upload_file),
            ("GET", "/v1/files", self._list_files),
            ("GET", "/v1/files/{id}", self._get_file),
            ("GET", "/v1/files/{id}/content", self._download_file),
            ("DELETE", "/v1/files/{id}", self._delete_file),
            ("POST", "/v1/batches", self._create_batch),
            ("GET", "/v1/batches", self._list_batches),
            ("GET", "/v1/batches/{id}", self._get_batch),
            ("POST", "/v1/batches/{id}/cancel", self._cancel_batch),
        ]
        self.table: RouteTable = [
            (method, path, partial(self._handle, action)) for method, path, action in actions
        ]

    async def _handle(self, action: _Action, request: Request) -> Response:
        tenant, database = request["tenant"], self._router.database
        database.require()
        async with self._router.within_limits(tenant) as headers:
            result = await action(request, database.lane_for_tenant(tenant.name), tenant.name)
        response = result if isinstance(result, Response) else json_response(result)
        response.headers.update(headers)
        return response

    async def _upload_file(self, request: Request, lane: Lane, tenant: str) -> Json:
        async with uploaded_file(request) as upload:
            return file_object(await store_upload(lane, tenant, upload, self._retention))

    async def _list_files(self, request: Request, lane: Lane, tenant: str) -> Json:
        page = read_page(request, _FILES_PER_PAGE)
        purpose = request.query_params.get("purpose")
        found = await lane.read(
            partial(files.list_files, tenant=tenant, purpose=purpose, page=page)
        )
        return list_object(list(map(file_object, found)), page.limit)

    async def _get_file(self, request: Request, lane: Lane, tenant: str) -> Json:
        id = request.path_params["id"]
        return file_object(await lane.read(partial(files.get_file, tenant=tenant, id=id)))

    async def _download_file(self, request: Request, lane: Lane, tenant: str) -> Response:
        file = await lane.read(partial(files.get_file, tenant=tenant, id=request.path_params["id"]))
        # With the length, a client notices if the file or the database is lost halfway.
        headers = {"content-length": str(file.bytes), "x-content-type-options": "nosniff"}
        content = read_file(lane, file.id)
        return StreamingResponse(content, headers=headers, media_type="application/octet-stream")

    async def _delete_file(self, request: Request, lane: Lane, tenant: str) -> Json:
        id = request.path_params["id"]
        await lane.write(partial(delete_unused_file, tenant=tenant, id=id))
        return {"id": id, "object": "file", "deleted": True}

    async def _create_batch(self, request: Request, lane: Lane, tenant: str) -> Json:
        raw = await read_body(request)
        caller = Caller(request["tenant"], request["key_name"])
        body = await self._router.in_thread_if_large(
            caller.tenant, len(raw), partial(decode, raw, BatchBody)
        )
        create = partial(create_batch, caller=caller, body=body, retention=self._retention)
        batch = await lane.write(create)
        self._runner.looking.hurry()
        return batch_object(batch)

    async def _list_batches(self, request: Request, lane: Lane, tenant: str) -> Json:
        page = read_page(request, _BATCHES_PER_PAGE)
        found = await lane.read(partial(batches.list_batches, tenant=tenant, page=page))
        return list_object(list(map(batch_object, found)), page.limit)

    async def _get_batch(self, request: Request, lane: Lane, tenant: str) -> Json:
        id = request.path_params["id"]
        return batch_object(await lane.read(partial(batches.get_batch, tenant=tenant, id=id)))

    async def _cancel_batch(self, request: Request, lane: Lane, tenant: str) -> Json:
        id = request.path_params["id"]
        batch = await lane.write(partial(batches.cancel_batch, tenant=tenant, id=id))
        self._runner.looking.hurry()
        return batch_object(batch)
