"""The hashes by which routers and replicas talk about the beginnings of prompts."""

import hashlib
from collections.abc import Sequence

from xxhash import xxh3_64

from callgate_router.core.engine import Adapter, Prefix
from callgate_router.core.ids import Ids
from callgate_router.core.images import PlacedImage

# A prompt is hashed up to each of these numbers of tokens. They are far coarser than an engine's
# blocks, which keeps the hashing quick and the routers' indexes small.
PREFIX_LENGTHS = (*range(256, 4096, 256), *range(4096, 2**24, 1024))


def prefixes_of(
    ids: Ids,
    salt: str | None,
    adapter: Adapter | None = None,
    images: Sequence[PlacedImage] = (),
    lengths: Sequence[int] = PREFIX_LENGTHS,
) -> tuple[Prefix, ...]:
    """A hash for each of the `lengths` that the prompt reaches.

    Two prompts have a hash in common if an engine can use one's cached tokens for the other.

    xxHash is quick, but a client could make it collide. So each hash begins with a strong hash of
    the salt, and no prompt can be made to pass for one of another tenant's.
    """
    if len(ids) < lengths[0]:
        return ()
    owner = hashlib.sha256(repr((salt, adapter)).encode()).digest()[:8]
    hasher = xxh3_64()
    tokens = memoryview(ids)
    later_images = list(reversed(images))
    prefixes = []
    start = 0
    for end in lengths:
        if end > len(ids):
            break
        while later_images and later_images[-1].start < end:  # Tokens do not tell images apart.
            hasher.update(later_images.pop().image.id.encode())
        hasher.update(tokens[start:end])
        prefixes.append(owner + hasher.digest())
        start = end
    return tuple(prefixes)


def tokens_in(prefix_count: int) -> int:
    """How many tokens a prompt's first so many prefixes cover."""
    return PREFIX_LENGTHS[prefix_count - 1] if prefix_count else 0
