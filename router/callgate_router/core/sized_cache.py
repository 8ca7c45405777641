"""A cache that is bounded by the bytes of its entries."""

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar

Value = TypeVar("Value")
BYTES_PER_MB = 2**20
_ENTRY_OVERHEAD_BYTES = 500


class SizedCache(Generic[Value]):
    """Drops the least recently used entries to stay within `max_bytes`. Any thread may use it.

    cachetools does the same at several times the cost, and a prompt makes hundreds of look-ups.
    """

    def __init__(self, max_bytes: float) -> None:
        self.size = 0  # The bytes in use.
        self._max_bytes = max_bytes
        self._entries = OrderedDict[Hashable, tuple[Value, int]]()
        self._lock = Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
        return entry[0] if entry else None

    def put(self, key: Hashable, value: Value, size: int) -> None:
        """`size` is that of the key and the value together."""
        size += _ENTRY_OVERHEAD_BYTES
        with self._lock:
            self._remove(key)
            if size <= self._max_bytes:
                self._entries[key] = (value, size)
                self.size += size
            while self.size > self._max_bytes:
                self._remove(next(iter(self._entries)))

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self._remove(key)

    def _remove(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            self.size -= entry[1]
