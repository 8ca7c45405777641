"""The ids of the parts of prompts that were seen before. An agent sends its whole history again on every turn."""

import sys
from collections.abc import Callable, Sequence
from operator import itemgetter
from threading import Lock

from cachetools import LRUCache

from callgate_router.ids import Ids, pack

_ENTRY_BYTES = 500  # What an entry takes beside its text and its ids.


class IdCache:
    """Entries belong to a scope, since one that shared them could tell by timing what another had sent."""

    def __init__(self, budget: int) -> None:
        self._entries: LRUCache[tuple[str | None, str], tuple[int, Ids]] = LRUCache(budget, itemgetter(0))
        self._lock = Lock()

    @property
    def size(self) -> float:
        return self._entries.currsize

    def ids(self, texts: Sequence[str], scope: str | None, encode: Callable[[list[str]], list[list[int]]]) -> list[Ids]:
        """The ids of each text. `encode` gets those that are new, all at once."""
        with self._lock:
            known = {text: entry[1] for text in texts if (entry := self._entries.get((scope, text)))}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            for text, ids in zip(new, encode(new), strict=True):
                known[text] = pack(ids)
                self._keep(scope, text, known[text])
        return [known[text] for text in texts]

    def _keep(self, scope: str | None, text: str, ids: Ids) -> None:
        # Libraries leave a copy in UTF-8 inside a string that they read, and this counts it.
        size = sys.getsizeof(text) + sys.getsizeof(ids) + _ENTRY_BYTES
        if size <= self._entries.maxsize:
            with self._lock:
                self._entries[scope, text] = (size, ids)
