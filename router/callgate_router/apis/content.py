"""Reading a message's content parts. A model can be given texts and images."""

from collections.abc import Iterable
from typing import NamedTuple

from callgate_router.core.errors import RequestError
from callgate_router.core.request import ImagePart, Parts

MAX_QUOTED_TYPE_LENGTH = 40  # A `type` is the client's own text, so messages quote only its start.


class Content(NamedTuple):
    """A message's content, as the `content` and the `parts` of a `Turn`."""

    text: str
    parts: Parts = ()


def join_parts(parts: Iterable[str | ImagePart]) -> Content:
    """Join the texts with newlines, and keep the parts too if one is an image."""
    all_parts = tuple(parts)
    texts = [part for part in all_parts if isinstance(part, str)]
    return Content("\n".join(texts), all_parts if len(texts) < len(all_parts) else ())


def unreadable_part(part_type: str, param: str, is_tool_result: bool) -> str:
    """Refuse a part that is neither a text nor an image, such as audio.

    In a tool's result it becomes this placeholder instead: an agent cannot take a result back, so
    a refusal would end its conversation for good.
    """
    quoted_type = part_type[:MAX_QUOTED_TYPE_LENGTH]
    if is_tool_result:
        return f"[{quoted_type} omitted: the model cannot read it]"
    message = (
        f"`{param}` has type {quoted_type!r} and no text. "
        "Only text and images are supported, and not audio, video or files."
    )
    raise RequestError(message, param)
