"""Getting the bytes of a request's images, from `data:` URLs and from allowed domains."""

import asyncio
import base64
import hashlib
from collections.abc import Collection
from functools import partial

import aiohttp
from yarl import URL

from callgate_router.core.errors import too_large
from callgate_router.core.images import (
    MAX_BYTES_OF_ALL_IMAGES,
    MAX_IMAGE_BYTES,
    Image,
    invalid_image,
)
from callgate_router.core.request import ImagePart
from callgate_router.core.threads import InThread

FETCH_TIMEOUT_S = 20  # For all the images of a request.
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_URL_LENGTH = 8192
_MAX_DATA_HEADER_LENGTH = 256


async def load_images(
    parts: list[ImagePart], domains: Collection[str], salt: str | None, in_thread: InThread
) -> list[Image]:
    """Return the images in order. Only those on one of the `domains` are fetched."""
    images = []
    total_bytes = 0
    time_left_s: float = FETCH_TIMEOUT_S
    clock = asyncio.get_running_loop().time
    for part in parts:
        fetched = None
        if part.url[:5].lower() != "data:":
            started_at = clock()
            fetched = await _fetch(part, domains, time_left_s)
            time_left_s -= clock() - started_at
        image = await in_thread(partial(_image_from, part, fetched, salt))
        total_bytes += len(image.data)
        if total_bytes > MAX_BYTES_OF_ALL_IMAGES:
            message = f"The images have more than {MAX_BYTES_OF_ALL_IMAGES} bytes in all."
            raise too_large(message, part.param)
        images.append(image)
    return images


def _image_from(part: ImagePart, fetched: bytes | None, salt: str | None) -> Image:
    data = _decode_data_url(part) if fetched is None else fetched
    _check_size(len(data), part)
    digest = hashlib.sha256(repr(salt).encode())
    digest.update(data)
    return Image(digest.hexdigest(), data, part.param)


def _decode_data_url(part: ImagePart) -> bytes:
    header, comma, _ = part.url[:_MAX_DATA_HEADER_LENGTH].partition(",")
    if not (comma and header.lower().endswith(";base64")):
        raise invalid_image(part.param, "must have a URL like data:image/png;base64,DATA")
    try:
        # This also takes line breaks, the alphabet for URLs, and data without its padding.
        return base64.b64decode(part.url[len(header) + 1 :] + "==", altchars="-_")
    except ValueError:
        raise invalid_image(part.param, "is not valid base64") from None


def _check_size(size: int, part: ImagePart) -> None:
    if size > MAX_IMAGE_BYTES:
        message = f"The image at `{part.param}` has more than {MAX_IMAGE_BYTES} bytes."
        raise too_large(message, part.param)


async def _fetch(part: ImagePart, domains: Collection[str], timeout_s: float) -> bytes:
    if not part.url[:8].lower().startswith(("http://", "https://")):
        raise invalid_image(part.param, "must be given as a `data:` URL or an http(s) URL")
    if len(part.url) > _MAX_URL_LENGTH:
        raise invalid_image(part.param, f"has a URL of more than {_MAX_URL_LENGTH} characters")
    try:
        async with asyncio.timeout(timeout_s), _new_session() as session:
            return await _follow_redirects(session, part, domains)
    except TimeoutError:
        raise invalid_image(part.param, f"did not arrive within {FETCH_TIMEOUT_S} s") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise invalid_image(part.param, f"cannot be fetched: {type(error).__name__}") from None


def _new_session() -> aiohttp.ClientSession:
    """It takes no compressed body, which could grow past the limit in one step."""
    return aiohttp.ClientSession(auto_decompress=False, headers={"accept-encoding": "identity"})


async def _follow_redirects(
    session: aiohttp.ClientSession, part: ImagePart, domains: Collection[str]
) -> bytes:
    url = URL(part.url)
    for _ in range(1 + _MAX_REDIRECTS):
        if url.scheme not in ("http", "https") or url.host not in domains:
            raise invalid_image(part.param, _why_not_allowed(url, domains))
        async with session.get(url, allow_redirects=False) as response:
            if response.status not in _REDIRECTS:
                return await _read_body(response, part)
            url = url.join(URL(response.headers.get("location", "")))
    raise invalid_image(part.param, f"is behind more than {_MAX_REDIRECTS} redirects")


def _why_not_allowed(url: URL, domains: Collection[str]) -> str:
    if not domains:
        return "is a URL, and this server has no `allowed_media_domains`. Send its data instead"
    return f"leads to {str(url.host)[:100]!r}, which is not in the `allowed_media_domains`"


async def _read_body(response: aiohttp.ClientResponse, part: ImagePart) -> bytes:
    if response.status != 200:
        raise invalid_image(part.param, f"cannot be fetched: the status is {response.status}")
    _check_size(response.content_length or 0, part)
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        _check_size(len(data), part)
    return bytes(data)
