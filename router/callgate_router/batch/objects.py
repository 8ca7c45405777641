"""Files and batches as OpenAI's API shows them."""

from datetime import datetime

from callgate_router.apis.serializer import Json
from callgate_router.storage.batches import Batch
from callgate_router.storage.files import File


def file_object(file: File) -> Json:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.bytes,
        "created_at": _unix_time(file.created),
        "expires_at": _unix_time(file.expires),
        "filename": file.filename,
        "purpose": file.purpose,
        "status": "processed",
    }


def batch_object(batch: Batch) -> Json:
    ends = {
        f"{status}_at": _unix_time(batch.ended if batch.status == status else None)
        for status in ("completed", "failed", "expired", "cancelled")
    }
    return {
        "id": batch.id,
        "object": "batch",
        "endpoint": batch.endpoint,
        "errors": {"object": "list", "data": batch.errors} if batch.errors else None,
        "input_file_id": batch.input_file_id,
        "completion_window": batch.completion_window,
        "status": batch.status,
        "output_file_id": batch.output_file_id if batch.ended and batch.completed else None,
        "error_file_id": batch.error_file_id if batch.ended and batch.failed else None,
        "created_at": _unix_time(batch.created),
        "in_progress_at": _unix_time(batch.started),
        "expires_at": _unix_time(batch.expires),
        "finalizing_at": ends["completed_at"],  # Its files are whole the moment that it ends.
        "cancelling_at": _unix_time(batch.cancel_requested),
        **ends,
        "request_counts": {
            "total": batch.total,
            "completed": batch.completed,
            "failed": batch.failed,
        },
        "metadata": batch.metadata,
    }


def _unix_time(time: datetime | None) -> int | None:
    return int(time.timestamp()) if time else None
