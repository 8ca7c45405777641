"""Keeping Python's garbage collector out of the way of streams."""

import gc

# A step makes a few objects for each stream, which are gone when it ends. With Python's default of
# 700, a busy process would collect in every step, and find nothing.
_YOUNG_OBJECTS = 20_000


def collect_rarely() -> None:
    """Call this once all is loaded. A full collection stalls every stream of the process."""
    gc.freeze()  # It need not walk the libraries and the vocabularies.
    gc.set_threshold(_YOUNG_OBJECTS, 7, 10)
