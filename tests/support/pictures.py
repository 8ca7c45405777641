"""Pictures for tests, and the parts of a message that carry one."""

import base64
from io import BytesIO

from PIL import Image, ImageDraw


def circle(colour, size=(160, 120)):
    picture = Image.new("RGB", size, "white")
    width, height = size
    box = (width * 0.2, height * 0.15, width * 0.8, height * 0.85)
    ImageDraw.Draw(picture).ellipse(box, fill=colour)
    return picture


def saved(picture, format="PNG", **options):
    file = BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def as_base64(picture):
    """It takes a picture, or the bytes of a file."""
    return base64.b64encode(picture if isinstance(picture, bytes) else saved(picture)).decode()


def data_url(picture):
    return f"data:image/png;base64,{as_base64(picture)}"


def image_part(picture):
    """It takes a URL too."""
    url = picture if isinstance(picture, str) else data_url(picture)
    return {"type": "image_url", "image_url": {"url": url}}


def text_part(text):
    return {"type": "text", "text": text}


def showing(*pictures, question="What colour is the circle? One word."):
    """A conversation in which the user shows these."""
    return [{"role": "user", "content": [*map(image_part, pictures), text_part(question)]}]
