"""Writes a stored response's input as the items of `/v1/responses/ID/input_items`.

A record has only what a prompt needs of each item, so they come back in that reduced form.
"""

from callgate_router.apis.responses.items import RESULT_TYPES, Item
from callgate_router.apis.serializer import Json
from callgate_router.core.request import ImagePart


def input_items(response_id: str, items: list[Item]) -> list[Json]:
    digits = response_id.removeprefix("resp_")
    return [
        {"id": f"in_{digits}{index:04x}", "type": item.type, **_fields(item)}
        for index, item in enumerate(items)
    ]


def _fields(item: Item) -> Json:
    status = {"status": "incomplete" if item.incomplete else "completed"}
    if item.type == "message":
        return {"role": item.role, "content": _content(item), **status}
    if item.type == "reasoning":
        return {"summary": [], "content": [{"type": "reasoning_text", "text": item.text}]}
    if item.type == "additional_tools":
        return {"role": "developer", "tools": item.tools}
    if item.type in RESULT_TYPES:
        output = _content(item) if item.parts else item.text
        return {"call_id": item.call_id, "output": output, **status}
    text_field = "arguments" if item.type == "function_call" else "input"
    namespace = {"namespace": item.namespace} if item.namespace else {}
    return {
        "call_id": item.call_id,
        "name": item.name,
        text_field: item.text,
        **namespace,
        **status,
    }


def _content(item: Item) -> list[Json]:
    is_output = item.type == "message" and item.role == "assistant"
    return [_part(part, is_output) for part in item.parts or (item.text,)]


def _part(part: str | ImagePart, is_output: bool) -> Json:
    if isinstance(part, ImagePart):
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    if is_output:
        return {"type": "output_text", "text": part, "annotations": []}
    return {"type": "input_text", "text": part}
