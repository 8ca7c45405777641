"""A cache of the token ids of the parts of prompts.

An agent sends its whole history again on every turn, so most of a prompt has been seen before.
"""

import sys
from collections.abc import Callable, Sequence

from callgate_router.core.ids import Ids
from callgate_router.core.sized_cache import SizedCache


class IdCache:
    """A cache from text to ids. It is safe in any thread.

    Each entry belongs to a scope. If tenants shared entries, one could tell by timing what another
    had sent.
    """

    def __init__(self, entries: SizedCache[Ids]) -> None:
        self._entries = entries

    def get_or_encode(
        self,
        texts: Sequence[str],
        scope: str | None,
        encode: Callable[[list[str]], list[Ids]],
    ) -> list[Ids]:
        """Return the ids of each text. `encode` gets all the uncached texts in one call."""
        ids_by_text = {}
        for text in texts:
            if (ids := self._entries.get((scope, text))) is not None:
                ids_by_text[text] = ids
        uncached = [text for text in dict.fromkeys(texts) if text not in ids_by_text]
        if uncached:
            for text, ids in zip(uncached, encode(uncached), strict=True):
                ids_by_text[text] = ids
                # A tokenizer leaves a UTF-8 copy in a string that it reads. `getsizeof` counts it.
                self._entries.put((scope, text), ids, sys.getsizeof(text) + sys.getsizeof(ids))
        return [ids_by_text[text] for text in texts]
