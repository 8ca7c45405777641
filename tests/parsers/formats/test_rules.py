"""What a schema is reduced to, before it becomes a grammar."""

import pytest

from callgate_parsers.grammar.rules import Rules, SchemaError


def test_keywords_beside_a_reference_add_to_those_of_its_parent():
    schema = {
        "type": "object",
        "properties": {"kind": {"type": "string"}},
        "required": ["kind"],
        "allOf": [{"$ref": "#/$defs/point", "required": ["x"]}],
        "$defs": {"point": {"properties": {"x": {"type": "integer"}}}},
    }
    assert sorted(Rules(schema, strict=True).root["required"]) == ["kind", "x"]


@pytest.mark.parametrize("pattern", [r"^C:\\Program", r"\\bin", r"\(?=a"])
def test_an_escaped_character_is_not_taken_for_unsupported_syntax(pattern):
    assert Rules({"type": "string", "pattern": pattern}, strict=True).patterns == {pattern}


@pytest.mark.parametrize("pattern", [r"\bin", r"\\\bin", r"\\(?=a)"])
def test_a_pattern_with_unsupported_syntax_is_refused(pattern):
    with pytest.raises(SchemaError, match="word boundaries"):
        Rules({"type": "string", "pattern": pattern}, strict=True)
