"""What a request demands of the reply, as the router handles it.

`tests/deployments` shows that real engines enforce it.
"""

import json

import pytest

from callgate_router.apis.body import decode
from callgate_router.apis.openai.chat_request import ChatBody
from tests.support import tokenizers
from tests.support.samples import TIME, TOOLS, tool, user
from tests.support.servers import build_choices

NAMED = {"type": "function", "function": {"name": "get_weather"}}
ALLOWED = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NAMED]}}
TOOL_SCHEMA = "tools[0].function.parameters"


def strict(**properties):
    declared = tool("get_weather", list(properties), **properties)
    return [declared | {"function": declared["function"] | {"strict": True}}]


def schema_format(schema, **more):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, **more}}


@pytest.mark.parametrize(
    ("fields", "names", "finish"),
    [
        ({}, ["get_weather", "get_time"], "tool_calls"),
        ({"tool_choice": "required"}, ["get_weather", "get_time"], "tool_calls"),
        ({"tool_choice": NAMED}, ["get_weather"], "stop"),
        ({"parallel_tool_calls": False}, ["get_weather"], "tool_calls"),
        ({"tool_choice": "none"}, [], "stop"),
        ({"tool_choice": "auto", "tools": []}, [], "stop"),
        ({"tools": [*strict(city={"type": "integer"}), TIME]}, ["get_weather", "get_time"], "stop"),
    ],
)
def test_calls_and_finish_reason(server, fields, names, finish):
    choice = server.choice(user("#two"), **{"tools": TOOLS} | fields)
    assert [call["function"]["name"] for call in choice["message"].get("tool_calls", [])] == names
    chunks = server.chunks(user("#two"), **{"tools": TOOLS} | fields)
    assert choice["finish_reason"] == chunks[-1]["choices"][0]["finish_reason"] == finish


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"tool_choice": "required"}, "tool_choice", "there are no `tools`"),
        (
            {"tool_choice": NAMED, "tools": [tool("get_whether")]},
            "tool_choice",
            "did you mean 'get_whether'",
        ),
        ({"tools": [TIME, TIME]}, "tools", "more than once"),
        ({"tools": strict(a={"type": "text"})}, TOOL_SCHEMA, "text"),
        ({"tools": strict(a={"type": "string", "pattern": "("})}, TOOL_SCHEMA, "regex"),
        ({"tools": strict(a={"$ref": "#/$defs/gone"})}, TOOL_SCHEMA, "gone"),
        ({"tools": strict(a={"$ref": "file:///schema.json"})}, TOOL_SCHEMA, "schema.json"),
        ({"tools": strict(a={"type": "array", "uniqueItems": True})}, TOOL_SCHEMA, "uniqueItems"),
        ({"response_format": schema_format({"type": 3})}, "response_format", "3"),
        ({"response_format": schema_format({"$ref": "#"})}, "response_format", "circle"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema", "required"),
        ({"response_format": {"type": "yaml"}}, "response_format.type", "yaml"),
        ({"structured_outputs": {"regex": "("}}, "structured_outputs.regex", "unterminated"),
        (
            {"structured_outputs": {"regex": "a", "choice": ["a"]}},
            "structured_outputs.choice",
            "combined",
        ),
        ({"structured_outputs": {"regex": "a"}, "ignore_eos": True}, "ignore_eos", "combined"),
    ],
)
def test_what_cannot_be_enforced_gets_a_400(server, fields, param, words):
    response = server.chat(user("#call"), stream=True, **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert words in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "constrained"),
    [
        ({}, False),
        ({"tools": [tool("f", a={"type": "text"})], "response_format": {"type": "text"}}, False),
        ({"tools": TOOLS, "tool_choice": "none"}, True),
        ({"tools": strict()}, True),
        ({"response_format": {"type": "json_object"}}, True),
        ({"tools": TOOLS, "tool_choice": ALLOWED}, True),
    ],
)
def test_a_grammar_is_used_only_where_something_is_demanded(fields, constrained):
    request = decode(json.dumps({"messages": user("Hi"), **fields}).encode(), ChatBody).to_request()
    _, wanted_grammar = build_choices(tokenizers.load("granite"), request)
    assert bool(wanted_grammar) == constrained
