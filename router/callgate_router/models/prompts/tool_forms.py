"""Giving a template each tool in a form of which it shows every property.

Many templates write a schema out as JSON, and get every tool as the client sent it. Others turn it
into a signature or a list, and skip or fail on what their authors did not think of.
"""

import hashlib
import json
from typing import Any

import msgspec

from callgate_parsers.derive.probes import Prober
from callgate_parsers.templates.conventions import Json
from callgate_router.core.sized_cache import SizedCache
from callgate_router.models.prompts.references import inline_references
from callgate_router.models.prompts.tool_trial import ToolTrial

_SCALAR_TYPES = ("string", "number", "integer", "boolean")
_PLAIN_PARAMETERS_KEYWORDS = {"type", "properties", "required", "additionalProperties", "$schema"}
_PLAIN_PROPERTY_KEYWORDS = {"type", "description", "title"}
_CACHE_BYTES = 2**22
_UNCHANGED = b""


class ToolAdapter:
    """Changes those tools that one template would not show whole. It is safe in any thread.

    An agent sends the same tools on every turn, so the outcome for each is cached. Each entry
    belongs to a scope, or else one tenant could tell by timing what another had sent.
    """

    def __init__(self, prober: Prober) -> None:
        self._trial = ToolTrial(prober)
        self._cache = SizedCache[bytes](_CACHE_BYTES)

    def adapt(self, tools: list[Json], scope: str | None) -> list[Json]:
        if self._trial.shows_any_schema:
            return tools
        return [tool if self._is_plain(tool) else self._adapt_once(tool, scope) for tool in tools]

    def _is_plain(self, tool: Json) -> bool:
        """Whether the tool has only scalar properties, which need no trial."""
        parameters = tool["function"].get("parameters") or {}
        properties = parameters.get("properties", {})
        return (
            parameters.keys() <= _PLAIN_PARAMETERS_KEYWORDS
            and isinstance(parameters.get("additionalProperties", True), bool)
            and isinstance(properties, dict)
            and self._trial.skipped_names.isdisjoint(properties)
            and all(map(_is_plain_property, properties.values()))
        )

    def _adapt_once(self, tool: Json, scope: str | None) -> Json:
        key = (scope, hashlib.sha256(msgspec.json.encode(tool)).digest())
        cached = self._cache.get(key)
        if cached is not None:
            return tool if cached == _UNCHANGED else msgspec.json.decode(cached)
        function = self._shown_form(tool["function"])
        adapted = tool | {"function": function}
        entry = _UNCHANGED if function is tool["function"] else msgspec.json.encode(adapted)
        self._cache.put(key, entry, len(entry))
        return adapted

    def _shown_form(self, function: Json) -> Json:
        """Return the function with the least change that lets the template show its properties.

        First references are written out. What is still hidden goes into the description, as JSON.
        """
        parameters = function["parameters"]
        inlined = None if self._trial.shows_definitions else inline_references(parameters)
        schema = parameters if inlined is None else inlined
        hidden = self._trial.hidden_parts(schema)
        if hidden is None:
            return self._with_parameters(function, self._accepted_form(schema), described=schema)
        if not hidden and schema == parameters:
            return function
        # Where references remain, a part cannot be understood without the rest.
        described = schema if hidden and inlined is None else hidden
        return self._with_parameters(function, schema, described)

    def _accepted_form(self, parameters: Json) -> Json:
        """Return what is left of parameters on which the template fails."""
        simplified = _simplify(parameters)
        if self._trial.hidden_parts(simplified) is None:
            return {"type": "object", "properties": {}}
        return simplified

    def _with_parameters(self, function: Json, parameters: Json, described: Json) -> Json:
        function = function | {"parameters": parameters}
        if not (described and self._trial.shows_descriptions):
            return function
        note = f"JSON Schema of parameters: {json.dumps(described, ensure_ascii=False)}"
        description = function.get("description")
        return function | {"description": f"{description} {note}" if description else note}


def _is_plain_property(schema: Any) -> bool:
    return (
        isinstance(schema, dict)
        and schema.keys() <= _PLAIN_PROPERTY_KEYWORDS
        and schema.get("type") in _SCALAR_TYPES
    )


def _simplify(parameters: Json) -> Json:
    """Return the parameters with only the name, scalar type and description of each."""
    properties = parameters.get("properties")
    properties = properties if isinstance(properties, dict) else {}
    required = parameters.get("required")
    return {
        "type": "object",
        "properties": {name: _simplify_property(schema) for name, schema in properties.items()},
        "required": required if isinstance(required, list) else [],
    }


def _simplify_property(schema: Any) -> Json:
    schema = schema if isinstance(schema, dict) else {}
    type = {"type": schema["type"]} if schema.get("type") in _SCALAR_TYPES else {}
    return type | {"description": str(schema.get("description", ""))}
