"""The places in an output at which its calls went wrong."""

from typing import Literal

from msgspec import Struct


class Mark(Struct, frozen=True):
    """A place, as an offset in the output, and what happened there.

    - repaired: A slip was read past, and the call is whole.
    - broken: A call had gone out, and could not be read on from here.
    - lost: A marker showed that a call was meant, but from here none could be read.
    """

    offset: int
    kind: Literal["repaired", "broken", "lost"]
