"""Files on a router's disk, which keep what it needs while the database is down."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_SUFFIX = ".jsonl"


class Spool:
    """A folder of files that wait to be delivered. All its methods block.

    The routers on a machine share it, and any of them delivers any file. So the files of a router
    that has died are delivered by the next one.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, data: bytes) -> None:
        save_file(self._folder / f"{time.time_ns()}-{os.urandom(4).hex()}{_SUFFIX}", data)

    def names(self) -> list[str]:
        """The names of the files that wait, the oldest first."""
        with suppress(OSError):
            return sorted(name for name in os.listdir(self._folder) if name.endswith(_SUFFIX))
        return []

    @contextmanager
    def take(self, names: list[str], max_bytes: int) -> Iterator[dict[str, bytes]]:
        """Lend the contents of those files that no other router has, by their names.

        Unless the block raises, the files are then deleted.
        """
        contents = {}
        size = 0
        with ExitStack() as open_files:
            for name in names:
                with suppress(FileNotFoundError, BlockingIOError):
                    file = open_files.enter_context((self._folder / name).open("r+b"))
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    contents[name] = file.read()
                    size += len(contents[name])
                if size >= max_bytes:
                    break
            yield contents
            for name in contents:
                (self._folder / name).unlink(missing_ok=True)

    def set_aside(self, name: str) -> Path:
        """Keep a file that cannot be delivered, where it holds up no other."""
        return (self._folder / name).rename(self._folder / f"{name}.damaged")


def save_file(path: Path, data: bytes) -> None:
    """Write a private file, which after a crash is either whole or as it was before."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    unfinished = path.with_name(f".{os.urandom(8).hex()}.new")
    try:
        unfinished.touch(mode=0o600)
        with unfinished.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
