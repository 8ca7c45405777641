"""A cache of the token ids of the parts of prompts.

An agent sends its whole history again on every turn, so most of a prompt has been seen before.
"""

import sys
from collections.abc import Callable, Sequence
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from callgate_router.core.ids import Ids

_ENTRY_OVERHEAD_BYTES = 500  # What an entry takes beside its text and its ids.

_Key = tuple[str | None, str]  # A scope and a text.


class _Entry(NamedTuple):
    ids: Ids
    size: int


class IdCache:
    """A cache from text to ids, which drops the least recently used. It is safe in any thread.

    Each entry belongs to a scope. If tenants shared entries, one could tell by timing what another
    had sent.
    """

    def __init__(self, max_bytes: int) -> None:
        self._entries: LRUCache[_Key, _Entry] = LRUCache(max_bytes, lambda entry: entry.size)
        self._lock = Lock()

    @property
    def size(self) -> float:
        """The bytes in use."""
        return self._entries.currsize

    def get_or_encode(
        self,
        texts: Sequence[str],
        scope: str | None,
        encode: Callable[[list[str]], list[Ids]],
    ) -> list[Ids]:
        """Return the ids of each text. `encode` gets all the uncached texts in one call."""
        ids_by_text = {}
        with self._lock:
            for text in texts:
                if entry := self._entries.get((scope, text)):
                    ids_by_text[text] = entry.ids
        uncached = [text for text in dict.fromkeys(texts) if text not in ids_by_text]
        if uncached:
            for text, ids in zip(uncached, encode(uncached), strict=True):
                ids_by_text[text] = ids
                self._store(scope, text, ids)
        return [ids_by_text[text] for text in texts]

    def _store(self, scope: str | None, text: str, ids: Ids) -> None:
        # A tokenizer leaves a UTF-8 copy inside a string that it reads. `getsizeof` counts it too.
        size = sys.getsizeof(text) + sys.getsizeof(ids) + _ENTRY_OVERHEAD_BYTES
        if size <= self._entries.maxsize:
            with self._lock:
                self._entries[scope, text] = _Entry(ids, size)
