"""Content in parts. Models take only text."""

from collections.abc import Iterable

from callgate_router.errors import RequestError


def text_of(parts: Iterable[tuple[str, str | None]], place: str, is_result: bool = False) -> str:
    """Each part is its type, and its text if it has any.

    An agent cannot take a tool's result back, so refusing one would end its conversation for good.
    """
    texts = []
    for number, (kind, text) in enumerate(parts):
        if text is None and not is_result:
            raise not_text(kind, f"{place}[{number}]")
        texts.append(f"[{kind[:40]} omitted: the model reads only text]" if text is None else text)
    return "\n".join(texts)


def not_text(kind: str, place: str) -> RequestError:
    return RequestError(f"`{place}` has type {kind[:40]!r} and no text. Only text is supported.", place)
