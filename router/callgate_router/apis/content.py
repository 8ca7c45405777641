"""Turns a message's content parts into plain text, which is all that a model is given."""

from collections.abc import Iterable

from callgate_router.core.errors import RequestError

MAX_QUOTED_TYPE_LENGTH = 40  # A `type` is the client's own text, so messages quote only its start.


def join_text_parts(
    parts: Iterable[tuple[str, str | None]],
    param: str,
    *,
    is_tool_result: bool = False,
    skipped_type: str | None = None,
) -> str:
    """Join the parts' texts with newlines. Each part is its type, and its text if it has any.

    A part without text, such as an image, is refused. In a tool's result it becomes a placeholder
    instead: an agent cannot take a result back, so a refusal would end its conversation for good.
    Parts of `skipped_type` are left for the caller to read.
    """
    texts = []
    for index, (part_type, text) in enumerate(parts):
        if part_type == skipped_type:
            continue
        if text is not None:
            texts.append(text)
        elif is_tool_result:
            texts.append(omitted_part_placeholder(part_type))
        else:
            raise non_text_part_error(part_type, f"{param}[{index}]")
    return "\n".join(texts)


def omitted_part_placeholder(part_type: str) -> str:
    """Return the text that the model sees in place of a part that it cannot read."""
    return f"[{part_type[:MAX_QUOTED_TYPE_LENGTH]} omitted: the model reads only text]"


def non_text_part_error(part_type: str, param: str) -> RequestError:
    quoted_type = part_type[:MAX_QUOTED_TYPE_LENGTH]
    message = f"`{param}` has type {quoted_type!r} and no text. Only text is supported."
    return RequestError(message, param)
