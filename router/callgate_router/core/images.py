"""Images on their way to an engine, and the limits on them.

The router never decodes one. It asks an engine which tokens stand for a new image, and puts them in
the prompt. So a prompt's length is its true one wherever it is counted.
"""

from cachetools import LRUCache
from msgspec import Struct

from callgate_router.core.errors import RequestError, too_large

MAX_IMAGES = 100
MAX_IMAGE_BYTES = 20 * 2**20
MAX_BYTES_OF_ALL_IMAGES = 64 * 2**20
MAX_IMAGE_PIXELS = 50_000_000
MAX_PIXELS_OF_ALL_IMAGES = 250_000_000
# Some processors enlarge an image until its shorter side has their size.
MAX_ASPECT_RATIO = 200


class Image(Struct, frozen=True):
    """The bytes of an image's file."""

    # A hash of the data and the request's cache salt. It is the key in every cache of images, so no
    # tenant can reach another's entries.
    id: str
    data: bytes
    param: str  # Its place in the request's body.


class ImageQuery(Struct, frozen=True):
    """A question for an engine: is this a sound image, and which tokens stand for it?"""

    image: Image
    placeholder: tuple[int, ...]  # See `Generation.image_placeholder`.
    max_pixels: int
    tenant: str
    affinity: bytes  # That of the generation to come, whose replica should do the work.


class ImageTokens(Struct, frozen=True, array_like=True, tag="image_tokens"):
    """The answer to an `ImageQuery`."""

    ids: list[int]  # What takes the place of the placeholder.
    width: int  # These two are of the image when it is upright.
    height: int


class PlacedImage(Struct, frozen=True):
    """An image, and the part of the prompt that has its tokens."""

    image: Image
    start: int
    end: int


def new_token_cache() -> LRUCache[str, ImageTokens]:
    """A cache by `Image.id`, which holds a few thousand images."""
    return LRUCache(2**21, getsizeof=lambda tokens: len(tokens.ids) + 100)


def invalid_image(param: str, problem: str) -> RequestError:
    return RequestError(f"The image at `{param}` {problem}.", param, code="invalid_image")


def too_many_pixels(param: str, width: int, height: int) -> RequestError:
    message = (
        f"The image at `{param}` has {width}x{height} pixels. The limit is {MAX_IMAGE_PIXELS} "
        f"for one image, and {MAX_PIXELS_OF_ALL_IMAGES} for all those of a request."
    )
    return too_large(message, param)
