"""A copy of something in the database, for a router that starts while the database is down."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from callgate_router.storage.spool import save_file

T = TypeVar("T")


class LastKnown(Generic[T]):
    """A value in a file. It is only a copy, so a file that cannot be used is no error."""

    def __init__(self, path: Path, kind: type[T]) -> None:
        self._path = path
        self._kind = kind

    def load(self) -> T | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._path.read_bytes(), type=self._kind)
        return None

    async def save(self, value: T) -> None:
        with suppress(OSError):
            await asyncio.to_thread(save_file, self._path, msgspec.json.encode(value))
