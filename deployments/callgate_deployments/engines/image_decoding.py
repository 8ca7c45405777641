"""Decoding a client's image. Pillow's decoders are native code, so they run in a sandbox."""

from contextlib import suppress
from functools import partial
from io import BytesIO

from PIL import Image as pillow
from PIL import ImageOps, UnidentifiedImageError
from PIL.Image import Image as Picture

from callgate_router.core.images import (
    MAX_ASPECT_RATIO,
    MAX_IMAGE_PIXELS,
    Image,
    invalid_image,
    too_many_pixels,
)
from callgate_router.core.sandbox import Budget, Sandbox
from callgate_router.core.threads import TenantThreadPool

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_BUDGET = Budget(cpu_s=10, memory_bytes=2 * 2**30)


def _prepare_sandbox() -> None:
    pillow.MAX_IMAGE_PIXELS = None  # Callgate has its own limit.
    pillow.init()


_sandbox = Sandbox(_prepare_sandbox)
_threads = TenantThreadPool(threads_per_tenant=1)


async def decode_image(image: Image, tenant: str, max_pixels: int = MAX_IMAGE_PIXELS) -> Picture:
    """Return the image as a viewer shows it, in RGB, or raise `RequestError`."""

    def decode_in_sandbox() -> Picture:
        results = _sandbox.run([partial(_decode, image, max_pixels)], _BUDGET)
        if not results:
            raise invalid_image(image.param, "takes too much time or memory to decode")
        [(size, pixels)] = results
        return pillow.frombytes("RGB", size, pixels)

    return await _threads.run(tenant, decode_in_sandbox)


def _decode(image: Image, max_pixels: int) -> tuple[tuple[int, int], bytes]:
    """Return the size and the pixels. Of an animation, they are those of the first frame."""
    try:
        picture: Picture = pillow.open(BytesIO(image.data), formats=_FORMATS)  # Only the header.
        _check_size(picture, image.param, max_pixels)
        picture.load()
    except UnidentifiedImageError:
        raise invalid_image(image.param, "is not a PNG, JPEG, WebP or GIF file") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise invalid_image(image.param, f"is damaged: {error}") from None
    with suppress(Exception):  # Viewers show an image whose EXIF data is damaged.
        ImageOps.exif_transpose(picture, in_place=True)
    return picture.size, _as_rgb(picture).tobytes()


def _check_size(picture: Picture, param: str, max_pixels: int) -> None:
    width, height = picture.size
    if width * height > max_pixels:
        raise too_many_pixels(param, width, height)
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        problem = f"has {width}x{height} pixels. One side may be {MAX_ASPECT_RATIO} times the other"
        raise invalid_image(param, problem)


def _as_rgb(picture: Picture) -> Picture:
    if picture.mode.startswith("I"):  # Grey in 16 bits, which a conversion would clip to white.
        picture = picture.point(lambda value: value / 256)
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    with_alpha = picture.convert("RGBA")
    on_white = pillow.new("RGB", picture.size, "white")
    on_white.paste(with_alpha, mask=with_alpha)
    return on_white
