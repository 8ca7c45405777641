"""Schemas that would take hours to compile or to check, and the router that goes on serving."""

import json
import pickle

import pytest

from callgate_parsers.core.schema import ALL_TYPES, Schema
from callgate_parsers.formats.presets import PRESETS
from callgate_router.models.constraints import approval
from callgate_router.replies import calls, choice
from tests.support.samples import TIME, strict, tool, tool_with, user


def nested(depth):
    """Each level triples the work."""
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    for _ in range(depth):
        schema = {"allOf": [schema], "unevaluatedProperties": False}
    return schema


@pytest.fixture(autouse=True)
def short_budgets(monkeypatch):
    monkeypatch.setattr(approval, "_BUILD_CPU_S", 0.2)
    monkeypatch.setattr(choice, "_CHECK_CPU_S", 0.2)


def test_a_schema_that_only_labels_a_metric_is_given_up(server):
    before = server.metric("callgate_tool_calls_total", outcome="valid")
    reply = server.chat(user("#call"), tools=[tool_with("get_weather", nested(28))], n=3).json()
    assert [each["finish_reason"] for each in reply["choices"]] == ["tool_calls"] * 3
    assert server.metric("callgate_tool_calls_total", outcome="valid") == before + 3


def test_a_schema_is_compiled_once_for_all_choices(server, monkeypatch):
    batches = []
    run_in_sandbox = calls.run_in_sandbox

    def counting(tenant, jobs, cpu_s):
        batches.append(len(jobs))
        return run_in_sandbox(tenant, jobs, cpu_s)

    monkeypatch.setattr(calls, "run_in_sandbox", counting)
    server.choice(user("#call"), tools=[tool("get_weather", city={"type": "string"})], n=16)
    assert batches == [1]


def test_a_strict_one_gets_a_400_that_names_it(server):
    response = server.chat(user("#call"), tools=[strict(TIME), strict(tool_with("f", nested(28)))])
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (400, "invalid_schema")
    assert error["param"] == "tools[1].function.parameters"


def test_any_other_is_left_unenforced_and_its_neighbours_are_not(watched):
    server, engine = watched
    tools = [tool_with("f", nested(28)), tool("get_weather", ["town"], town={"type": "string"})]
    before = server.metric("callgate_relaxed_grammars_total")
    server.choice(user("#call"), tools=tools, tool_choice="required")
    tag = engine.generation.sampling.grammar.tag
    assert ("town" in tag, "city" in tag) == (True, False)
    assert server.metric("callgate_relaxed_grammars_total") == before + 1


def test_a_strict_call_that_cannot_be_checked_in_time_may_not_run(server, monkeypatch):
    async def out_of_time(tenant, jobs, cpu_s):
        return []

    tools = [strict(tool("get_weather", city={"type": "string", "pattern": "^P"}))]
    assert server.choice(user("#call"), tools=tools)["finish_reason"] == "tool_calls"
    monkeypatch.setattr(calls, "run_in_sandbox", out_of_time)
    assert server.choice(user("#call"), tools=tools)["finish_reason"] == "stop"


def test_a_schema_whose_grammar_exhausts_the_sandbox_is_refused(watched):
    server, _ = watched
    definitions = {"big": {"enum": list(range(5000))}}
    properties = {f"p{index}": {"$ref": "#/$defs/big", "type": "integer"} for index in range(500)}
    schema = {"type": "object", "properties": properties, "$defs": definitions}
    response = server.chat(user("#call"), tools=[strict(tool_with("f", schema))])
    assert "`tools[0].function.parameters` cannot be enforced: it takes too much" in response.text


def test_the_parser_gives_up_on_the_type_of_a_value_with_very_many_alternatives():
    assert Schema({"anyOf": [{"type": "null"} for _ in range(200)]}).types == {"null"}
    assert Schema({"anyOf": [{"type": "null"} for _ in range(10_000)]}).types == ALL_TYPES


@pytest.mark.parametrize("name", PRESETS)
def test_every_format_can_be_sent_to_the_sandbox(name):
    format = PRESETS[name]
    format.parser([TIME]).feed(json.dumps(TIME))  # It may cache things on its parts.
    assert pickle.loads(pickle.dumps(format)) == format
