"""Rendering one tool through a template, to see which of its properties reach the prompt."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from callgate_parsers.derive.probes import FIRST, Prober
from callgate_parsers.templates.conventions import Json
from callgate_router.models.prompts.fallbacks import fill_in_tool
from callgate_router.models.prompts.subschemas import map_subschemas

_MARK = re.compile(r"qz\d+q+")
_DESCRIPTION = "Qzdescription"
# Templates may take a property that has one of these names for the keyword.
_KEYWORDS = ("type", "description", "properties", "required", "nullable", "items", "enum", "title")

_TEXT = {"type": "string"}
_OBJECT = {"type": "object", "properties": {"name": _TEXT, "address": _TEXT}}
_WITH_REFERENCE = {
    "type": "object",
    "properties": {"shape": {"$ref": "#/$defs/Shape"}},
    "$defs": {"Shape": _OBJECT},
}
# A template that shows all of these writes schemas out whole, and does not interpret them.
_AWKWARD_SCHEMA = {
    "type": "object",
    "properties": {
        "list": {"type": "array", "items": {"type": "object", "properties": {"inner": _OBJECT}}},
        "map": {"type": "object", "additionalProperties": _OBJECT},
        "choice": {"anyOf": [_OBJECT, {"type": "null"}], "default": None},
        "optional": _OBJECT | {"type": ["object", "null"]},
        "level": {"type": "integer", "enum": [1, 2], "default": 1},
        "anything": True,
    },
    "allOf": [_OBJECT],
}


class ToolTrial:
    """Tries tools' parameters on one template.

    Attributes:
        skipped_names: The names of properties that the template never shows.
        shows_descriptions: Whether it shows a tool's description.
        shows_definitions: Whether it shows what a `$ref` points to.
        shows_any_schema: Whether it shows every kind of schema, so that no tool needs a trial.
    """

    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        with_one_property = self._render(_object_with("a"))
        self.shows_descriptions = _DESCRIPTION in with_one_property
        self.skipped_names = frozenset(
            name for name in _KEYWORDS if self._render(_object_with("a", name)) == with_one_property
        )
        self.shows_definitions = self.hidden_parts(_WITH_REFERENCE) == {}
        self.shows_any_schema = not self.skipped_names and all(
            self.hidden_parts(schema) == {}
            for schema in (_WITH_REFERENCE, _AWKWARD_SCHEMA, {"anyOf": [_OBJECT]})
        )

    def hidden_parts(self, parameters: Json) -> Json | None:
        """Return the schema's parts that have a hidden property, or None if the template fails.

        A part is one of the schema's own properties, or another of its keywords. Each property is
        renamed to a unique mark, since its real name may be in the prompt for other reasons.
        """
        marked = _mark_properties(parameters, count(), self.skipped_names)
        prompt = self._render(marked)
        if not prompt:
            return None
        shown = set(_MARK.findall(prompt))

        def is_hidden(part: Json) -> bool:
            return any(name not in shown for name in _property_names(part))

        hidden = {key: parameters[key] for key in marked if is_hidden({key: marked[key]})}
        if "properties" in hidden:
            pairs = zip(parameters["properties"].items(), marked["properties"].items(), strict=True)
            hidden["properties"] = {
                name: schema
                for (name, schema), (mark, marked_schema) in pairs
                if is_hidden({"properties": {mark: marked_schema}})
            }
        return hidden

    def _render(self, parameters: Json) -> str:
        function = {"name": FIRST.name, "description": _DESCRIPTION, "parameters": parameters}
        tool = {"type": "function", "function": function}
        render = self._prober.render
        return render([], [tool], generation_prompt=True) or render(
            [], [fill_in_tool(tool)], generation_prompt=True
        )


def _object_with(*names: str) -> Json:
    return {"type": "object", "properties": dict.fromkeys(names, _TEXT)}


def _mark_properties(schema: Any, numbers: Iterator[int], kept: frozenset[str]) -> Any:
    """Rename each property that is not `kept`. A mark is as long as the name, where it can be."""
    if not isinstance(schema, dict):
        return schema
    marked = map_subschemas(schema, lambda each: _mark_properties(each, numbers, kept))
    if isinstance(marked.get("properties"), dict):
        marked["properties"] = {
            name if name in kept else f"qz{next(numbers)}q".ljust(len(name), "q"): each
            for name, each in marked["properties"].items()
        }
    return marked


def _property_names(schema: Json) -> list[str]:
    """Return the names of the properties at every depth."""
    names: list[str] = []

    def collect(each: Any) -> None:
        if isinstance(each, dict):
            if isinstance(each.get("properties"), dict):
                names.extend(each["properties"])
            map_subschemas(each, collect)

    collect(schema)
    return names
