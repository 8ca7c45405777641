"""A model's `strict_tools`: every tool is held to its schema, and no request is refused for that.

`tests/deployments` shows that real engines enforce it.
"""

import json

import pytest

from callgate_router.core.engine import Admitted, GrammarVerdict, Tokens
from callgate_router.core.errors import grammar_dead_end
from callgate_router.replies import constraining
from tests.support.engines import Watched
from tests.support.samples import (
    ANTHROPIC_TOOLS,
    RESPONSES_TOOLS,
    TIME,
    TOOLS,
    WEATHER,
    strict,
    tool,
    tool_with,
    user,
)
from tests.support.servers import router

RELAXED = "callgate_relaxed_grammars_total"
ONLY_TIME = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "get_time"}}]}
ANSWER = {"type": "object", "properties": {"verdict": {"type": "string"}}}
ANSWER_FORMAT = {"type": "json_schema", "json_schema": {"name": "answer", "schema": ANSWER}}


class Choosy(Watched):
    """It fails the trial of a grammar that has all the words of `too_costly`."""

    too_costly = ("costly",)

    async def try_grammar(self, tenant, tag):
        fails = all(word in tag for word in self.too_costly)
        return GrammarVerdict("it is too slow") if fails else GrammarVerdict()

    @property
    def tag(self):
        grammar = self.generation.sampling.grammar
        return grammar.tag if grammar else ""


class Stuck(Watched):
    """With a grammar, it gets to where no token fits after the tokens of `beginning`."""

    beginning = '<tool_call>\n{"name": "get_weather", "arguments":'

    def around(self, model):
        self._ids = model.tokenizer.encode_marked(self.beginning)
        return super().around(model)

    async def generate(self, generation, emit):
        if not generation.sampling.grammar:
            return await super().generate(generation, emit)
        emit(Admitted())
        emit(Tokens(self._ids))
        raise grammar_dead_end()


@pytest.fixture(scope="module")
def engine():
    return Choosy()


@pytest.fixture(scope="module")
def server(replayed, engine):
    with router(replayed | {"strict_tools": True}, make_engine=engine.around) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": user("#call"), "tools": TOOLS}),
        ("/v1/responses", {"input": "#call", "tools": RESPONSES_TOOLS}),
        ("/v1/messages", {"messages": user("#call"), "tools": ANTHROPIC_TOOLS, "max_tokens": 99}),
    ],
)
def test_each_api_gets_a_grammar_and_the_same_prompt(server, engine, watched, path, body):
    plain_server, plain_engine = watched
    for each in (server, plain_server):
        assert "Paris" in each.http.post(path, json=body).raise_for_status().text
    assert "city" in engine.tag
    assert plain_engine.generation.sampling.grammar is None
    assert engine.prompt == plain_engine.prompt


@pytest.mark.parametrize(
    ("fields", "enforced"),
    [
        ({"tools": [WEATHER, strict(TIME)]}, {"city", "get_time"}),
        ({"response_format": ANSWER_FORMAT}, {"city", "get_time", "verdict"}),
        ({"tool_choice": {"type": "allowed_tools", "allowed_tools": ONLY_TIME}}, {"get_time"}),
        ({"tool_choice": "none"}, set()),
        ({"tools": []}, set()),
        ({"ignore_eos": True, "max_tokens": 3}, set()),
    ],
)
def test_it_adds_to_what_the_request_demands(server, engine, fields, enforced):
    server.choice(user("#hello"), **{"tools": TOOLS} | fields)
    assert {word for word in ("city", "get_time", "verdict") if word in engine.tag} == enforced


@pytest.mark.parametrize(
    "parameters",
    [
        {"type": "object", "properties": {"lost": {"type": "text"}}},
        {"type": "object", "properties": {"lost": {"type": "string", "pattern": "("}}},
        {"type": "object", "properties": {"lost": {"$ref": "#/$defs/gone"}}},
        {"type": "object", "properties": {"lost": {"type": "string", "enum": [1]}}},
        {"type": "object", "properties": {"lost": {"const": "costly"}}},
        {
            "properties": {"lost": {"$ref": "#/default"}},
            "default": {"type": "object", "required": 1},
        },
        {"type": "array", "items": {"const": "lost"}},
    ],
    ids=json.dumps,
)
def test_a_schema_that_cannot_be_enforced_is_lost_alone(server, engine, parameters):
    before = server.metric(RELAXED)
    choice = server.choice(user("#call"), tools=[tool_with("f", parameters), WEATHER])
    assert choice["finish_reason"] == "tool_calls"
    assert ("lost" in engine.tag, "city" in engine.tag) == (False, True)
    assert server.metric(RELAXED) == before + 1


@pytest.mark.parametrize("schema", [{"type": "text"}, {"const": "costly"}, {"multipleOf": 2}])
def test_a_tool_that_the_client_made_strict_is_still_refused(server, schema):
    response = server.chat(user("#call"), tools=[WEATHER, strict(tool("f", a=schema))])
    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (400, "tools[1].function.parameters")


def test_the_clients_own_schema_outlasts_those_imposed(server, engine, monkeypatch):
    monkeypatch.setattr(engine, "too_costly", ("town", "verdict"))
    tools = [tool("get_weather", town={"type": "string"})]
    server.choice(user("#hello"), tools=tools, response_format=ANSWER_FORMAT)
    assert ("town" in engine.tag, "verdict" in engine.tag) == (False, True)


def test_if_no_grammar_of_the_tools_will_do_the_request_has_none(server, engine):
    before = server.metric(RELAXED)
    choice = server.choice(user("#call"), tools=[WEATHER, tool("costly")])
    assert (choice["finish_reason"], engine.tag) == ("tool_calls", "")
    assert server.metric(RELAXED) == before + 1


def test_a_grammar_that_is_too_large_gives_way_to_the_one_asked_for(server, engine, monkeypatch):
    monkeypatch.setattr(constraining, "_MAX_GRAMMAR_BYTES_OF_ALL_CHOICES", 5000)
    large = tool("f", a={"enum": [f"option {number}" for number in range(500)]})
    server.choice(user("#call"), tools=[large, strict(WEATHER)])
    assert ("option" in engine.tag, "city" in engine.tag) == (False, True)


@pytest.mark.parametrize(
    ("city", "finish"),
    [
        ({"type": "string"}, "tool_calls"),
        ({"type": "integer"}, "stop"),
        ({"type": "string", "not": {"const": "Paris"}}, "tool_calls"),
        ({"type": "string", "pattern": "^costly$"}, "tool_calls"),
    ],
)
def test_a_call_that_escaped_the_grammar_must_fit_what_is_enforced(server, city, finish):
    """The replay engine ignores grammars, and calls the tool with "Paris"."""
    choice = server.choice(user("#call"), tools=[tool("get_weather", city=city)])
    assert choice["finish_reason"] == finish


def test_a_reply_goes_on_from_a_dead_end_unless_the_client_asked_for_the_grammar(replayed):
    with router(replayed | {"strict_tools": True}, make_engine=Stuck().around) as server:
        choice = server.choice(user("#call"), tools=[tool("get_weather", city={"type": "null"})])
        refusal = server.chat(user("#call"), tools=[strict(WEATHER)])
    [call] = choice["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Paris"}
    assert (choice["finish_reason"], refusal.status_code) == ("tool_calls", 400)
