"""Tools, for templates that do not write a schema out as JSON."""

import json

import pytest

from tests.support import shared
from tests.support.rendering import render
from tests.support.samples import tool, tool_with, user

pytestmark = shared.needs_templates

TEXT = {"type": "string", "description": "Any."}
CRATE = {"type": "object", "properties": {"girth": TEXT, "label": TEXT}}


def prompt(name, declared):
    return render(name, user("Hi"), tools=[declared])


def referring(definitions):
    properties = {"first": {"$ref": "#/$defs/0"}}
    return tool_with("ship", {"type": "object", "properties": properties, "$defs": definitions})


@pytest.mark.parametrize("name", ["gpt-oss", "gemma-4"])
@pytest.mark.parametrize("target", [CRATE, {"type": "string", "enum": ["air", "sea"]}])
def test_a_reference_is_shown_as_if_written_in_place(name, target):
    in_place = tool_with("ship", {"type": "object", "properties": {"first": target}})
    assert prompt(name, referring({"0": target})) == prompt(name, in_place)


@pytest.mark.parametrize(
    ("name", "declared"),
    [
        ("qwen3", referring({"0": CRATE})),
        ("gpt-oss", tool("ship", crate=CRATE, speed={"type": "integer", "default": 2})),
        ("gemma-4", tool("ship", crates={"type": "array", "items": CRATE})),
    ],
)
def test_a_tool_that_the_template_shows_whole_is_not_changed(name, declared):
    expected = shared.analysis(name).template.render(user("Hi"), [declared])
    for _ in range(2):  # The second time from the cache.
        assert prompt(name, declared) == expected


@pytest.mark.parametrize(
    ("name", "hidden"),
    [
        ("gpt-oss", {"crates": {"type": "array", "items": CRATE}}),
        ("gemma-4", {"crate": {"anyOf": [CRATE, {"type": "null"}]}}),
        ("gemma-4", {"description": TEXT}),
    ],
)
def test_only_what_the_template_would_hide_goes_into_the_description(name, hidden):
    note = f"Run ship. JSON Schema of parameters: {json.dumps({'properties': hidden})}"
    for _ in range(2):
        assert note in prompt(name, tool("ship", port=TEXT, **hidden))


def test_a_recursive_definition_is_written_once():
    node = {"type": "object", "properties": {"girth": TEXT, "inner": {"$ref": "#/$defs/0"}}}
    text = prompt("gemma-4", referring({"0": node}))
    assert (text.count("girth"), text.count("Recursive")) == (1, 1)


@pytest.mark.parametrize(("uses", "levels"), [("ab", 25), ("a", 2000)])
def test_references_that_would_grow_without_bound_are_described_instead(uses, levels):
    definitions = {
        str(level): {"properties": {key: {"$ref": f"#/$defs/{level + 1}"} for key in uses}}
        for level in range(levels)
    }
    declared = referring(definitions | {str(levels): CRATE})
    text = prompt("gpt-oss", declared)
    assert "girth" in text
    assert len(text) < 2 * len(json.dumps(declared))
