"""Keeping Python's garbage collector out of the way of streams."""

import gc

# Python's default is 700. A step makes a few objects for each stream, which are gone when it ends,
# so a busy process would collect in every step, and find nothing. Imports make little garbage too.
_YOUNG_OBJECTS = 20_000


def collect_rarely() -> None:
    """Call this once all is loaded. A full collection stalls every stream of the process."""
    gc.freeze()  # It need not walk the libraries and the vocabularies.
    raise_collection_threshold()


def raise_collection_threshold() -> None:
    gc.set_threshold(_YOUNG_OBJECTS, 7, 10)
