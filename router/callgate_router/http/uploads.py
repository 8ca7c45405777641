"""Reading the form in which a file is uploaded. A large file goes to the disk, not into memory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from callgate_router.apis.body import missing_parameter
from callgate_router.batch.files import MAX_FILE_BYTES, Upload
from callgate_router.core.errors import RequestError, too_large
from callgate_router.http.request_body import arriving_within, body_chunks

UPLOAD_TIMEOUT_S = 1800
_MAX_FORM_BYTES = MAX_FILE_BYTES + 2**16
_MAX_FIELDS = 8
_MAX_FIELD_BYTES = 1024
_KEEP_FIELD = "expires_after[seconds]"


@asynccontextmanager
async def uploaded_file(request: Request) -> AsyncIterator[Upload]:
    """Give the body's file, which can be read until the block ends."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise RequestError("The body must be multipart/form-data, with `file` and `purpose`.")
    parser = MultiPartParser(
        headers=request.headers,
        stream=body_chunks(request, _MAX_FORM_BYTES),
        max_files=1,
        max_fields=_MAX_FIELDS,
        max_part_size=_MAX_FIELD_BYTES,
    )
    try:
        async with arriving_within(UPLOAD_TIMEOUT_S):
            form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise RequestError(f"The form cannot be read: {error}") from None
    try:
        yield _read_form(form)
    finally:
        await form.close()


def _read_form(form: FormData) -> Upload:
    file = form.get("file")
    if not isinstance(file, UploadFile):
        raise missing_parameter("file")
    if form.get("purpose") != "batch":
        raise RequestError(
            "`purpose` must be `batch`. Callgate has no other use for files.", "purpose"
        )
    if not file.size:
        raise RequestError("The file is empty.", "file")
    if file.size > MAX_FILE_BYTES:
        raise too_large(f"The file is larger than {MAX_FILE_BYTES} bytes.", "file", status=413)
    keep_s = str(form.get(_KEEP_FIELD, "0"))
    if not keep_s.isdecimal():
        raise RequestError(f"`{_KEEP_FIELD}` must be a number of seconds.", "expires_after")
    return Upload(file.filename or "upload", file.size, file.read, keep_s=int(keep_s) or None)
