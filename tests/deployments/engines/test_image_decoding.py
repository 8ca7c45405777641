"""Files as cameras and browsers save them become the picture that a viewer shows."""

import asyncio
import random
import struct
import zlib

import pytest
from PIL import Image as pillow

from callgate_deployments.engines.image_decoding import decode_image
from callgate_router.core.errors import RequestError
from callgate_router.core.images import Image
from tests.support.pictures import circle, saved

RED = circle("red")
ORIENTATION = 0x0112


def decoded(data, **options):
    return asyncio.run(decode_image(Image("id", data, "here"), "tenant", **options))


def turned_on_its_side(format):
    exif = pillow.Exif()
    exif[ORIENTATION] = 6
    return saved(RED.rotate(90, expand=True), format, exif=exif)


def on_clear_black():
    picture = RED.convert("RGBA")
    pixels = picture.get_flattened_data()
    picture.putdata([(0, 0, 0, 0) if pixel == (255,) * 4 else pixel for pixel in pixels])
    return picture


def animated(format):
    return saved(RED, format, save_all=True, append_images=[circle("blue")])


def png_header(width, height):
    """A file that states this size, and has no pixels."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return saved(RED)[:12] + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


FILES = {
    **{format: saved(RED, format) for format in ("PNG", "JPEG", "WEBP", "GIF")},
    **{f"turned {format}": turned_on_its_side(format) for format in ("PNG", "JPEG", "WEBP")},
    **{f"clear {format}": saved(on_clear_black(), format) for format in ("PNG", "WEBP", "GIF")},
    **{f"animated {format}": animated(format) for format in ("PNG", "WEBP", "GIF", "MPO")},
    "CMYK": saved(RED.convert("CMYK"), "JPEG"),
    "progressive": saved(RED, "JPEG", progressive=True),
    "damaged EXIF": saved(RED, "JPEG", exif=b"Exif\0\0MM\0*\xff\xff"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_upright_first_frame_on_white(name):
    picture = decoded(FILES[name])
    assert (picture.mode, picture.size) == ("RGB", RED.size)
    assert picture.getpixel((80, 60)) == pytest.approx((255, 0, 0), abs=8)
    assert picture.getpixel((2, 2)) == pytest.approx((255, 255, 255), abs=8)


def test_grey_in_16_bits_keeps_its_shade():
    assert decoded(saved(pillow.new("I;16", (4, 4), 0x8000))).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (png_header(60_000, 60_000), "has 60000x60000 pixels. The limit is"),
        (png_header(1, 201), "One side may be 200 times the other"),
        (saved(RED)[:200], "is damaged"),
        (saved(RED, "TIFF"), "is not a PNG, JPEG, WebP or GIF file"),
        (b"", "is not a PNG"),
    ],
    ids=range(5),
)
def test_an_unfit_file_is_refused_by_its_place(data, words):
    with pytest.raises(RequestError, match=f"`here` .*{words.removeprefix('has ')}") as refusal:
        decoded(data)
    assert (refusal.value.status, refusal.value.param) == (400, "here")


def test_damage_anywhere_gives_a_picture_or_a_refusal():
    chance = random.Random(0)
    outcomes = set()
    for file in [*FILES.values()] * 10:
        data = bytearray(file)
        for _ in range(3):
            data[chance.randrange(min(len(data), 400))] = chance.randrange(256)
        try:
            outcomes.add(decoded(bytes(data), max_pixels=10**6).mode)
        except RequestError as error:
            outcomes.add(error.status)
    assert outcomes == {"RGB", 400}
