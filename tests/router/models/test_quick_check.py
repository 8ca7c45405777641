import json

import pytest

from callgate_router.models.constraints.quick_check import fits_if_quick


def having(property):
    return {"type": "object", "properties": {"a": property}, "required": ["a"]}


@pytest.mark.parametrize(
    ("schema", "value", "verdict"),
    [
        (having({"type": "string"}), "x", True),
        (having({"type": "string"}), 1, False),
        (having({"anyOf": [{"type": "integer", "minimum": 2}, {"type": "null"}]}), 1, False),
        (having({"type": "array", "items": {"enum": ["x", "y"]}}), ["x", "y"], True),
        (having({"type": "text"}), 1, True),  # The model is not to blame for an invalid schema.
        # All of these could take long, and are left to the sandbox.
        (having({"pattern": "x"}), "x", None),
        (having({"items": {"pattern": "x"}}), ["x"], None),
        (having({"items": [{"pattern": "x"}]}), ["x"], None),
        (having({"anyOf": [{"$ref": "#"}]}), "x", None),
        (having({"additionalProperties": {"format": "regex"}}), {}, None),
        (having({"enum": ["x"] * 100}), 1, None),
        (having({"enum": [1, 2]}), 1, None),
        (having({"minimum": 1e308}), 1, None),
        (having({"description": "x" * 20_000}), 1, None),
        (having({}), [0] * 100, None),
        (having({}), 10**30, None),
        (having({}), 1e-300, None),
        (having({}), "x" * 20_000, None),
    ],
)
def test_only_a_small_value_with_a_plain_schema_is_checked_on_the_spot(schema, value, verdict):
    assert fits_if_quick(schema, json.dumps({"a": value})) is verdict
