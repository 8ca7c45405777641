"""A prompt's token ids, packed. Making a list of 64,000 would cost more than finding them."""

from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    Ids = array[int]
else:
    Ids = array


def pack(ids: Iterable[int] | bytes) -> Ids:
    """Bytes are taken to be packed already."""
    return array("I", ids)


def join(parts: Iterable[Ids]) -> Ids:
    return pack(b"".join(parts))
