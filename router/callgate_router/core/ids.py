"""A prompt's token ids, packed in an array.

A list of 64,000 ints would cost more to build than the ids cost to find in the prompt cache.
"""

from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    Ids = array[int]
else:
    Ids = array  # It cannot be subscripted at run time before Python 3.12.


def pack_ids(ids: Iterable[int] | bytes) -> Ids:
    """An array of these ids. Bytes are taken to be ids that are packed already."""
    return array("I", ids)


def join_ids(parts: Iterable[Ids]) -> Ids:
    return pack_ids(b"".join(parts))
