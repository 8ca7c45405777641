"""Finding the content part for which a template writes the placeholder of an image."""

from callgate_parsers.derive.probes import QUESTION, Prober
from callgate_parsers.templates.conventions import Json

_CANDIDATES: tuple[Json, ...] = (
    {"type": "image"},
    {"type": "image_url", "image_url": {"url": ""}},
)


def find_image_part(prober: Prober) -> Json:
    """Return the first part that the template shows. If it shows none, any will do."""

    def render(*images: Json) -> str:
        content = [*images, {"type": "text", "text": QUESTION}]
        messages = [prober.conventions.assistant("Hm."), {"role": "user", "content": content}]
        return prober.render(messages, tools=None)

    without_image = render()
    for part in _CANDIDATES:
        text = render(part)
        is_printed_as_data = text.count("type") > without_image.count("type")
        if text and text != without_image and not is_printed_as_data:
            return part
    return _CANDIDATES[0]
