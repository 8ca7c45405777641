"""The grammar of a reply: what it allows, and that the parser reads all of that back."""

import json
import random

import jsonschema_rs
import pytest

from callgate_parsers.formats.presets import PRESETS
from callgate_parsers.grammar import elements
from tests.parsers.grammars import Language, demand
from tests.parsers.reading import parse_whole
from tests.support import shared
from tests.support.samples import TIME, TOOLS, WEATHER, hermes, tool

PLAN = tool(
    "plan_trip",
    ["city", "days"],
    note={"type": "string"},
    city={"type": "string", "enum": ["Oslo", "São Paulo"]},
    days={"type": "integer", "minimum": 1, "maximum": 30},
    code={"type": "string", "pattern": "^[0-9]{3}$"},
    budget={"type": ["integer", "null"]},
    rail={"type": "boolean"},
    stops={"type": "array", "items": {"type": "string", "maxLength": 4}, "maxItems": 2},
    party={"type": "object", "properties": {"adults": {"type": "integer"}}, "required": ["adults"]},
)
ONE_NAME_OF_EACH_PRESET = list({format: name for name, format in PRESETS.items()}.values())
WALK_COUNT = 12


def check_walks(format, prompt):
    """Check that random texts of the grammar for a forced call are read as valid calls."""
    tools = [PLAN, TIME]
    language = Language(format, demand(tools, calls="required"), prompt)
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    rng = random.Random(0)
    walks = [language.walk(rng) for _ in range(WALK_COUNT)]
    texts = [text for text in walks if text]
    assert len(texts) > WALK_COUNT // 2
    for text in texts:
        message = parse_whole(format, text, tools=tools, prompt=prompt)
        assert message.calls, text
        assert not message.content.strip(), text
        for call in message.calls:
            assert call.complete, text
            assert jsonschema_rs.is_valid(schemas[call.name], json.loads(call.arguments)), text


@pytest.mark.parametrize("preset", ONE_NAME_OF_EACH_PRESET)
def test_random_walks_of_a_presets_grammar_are_valid_calls(preset):
    check_walks(PRESETS[preset], prompt="")


@shared.each_template(renders_calls=True)
@pytest.mark.fuzz
def test_random_walks_of_a_derived_grammar_are_valid_calls(name):
    analysis = shared.analysis(name)
    check_walks(analysis.format, analysis.trials[0].prompt)


def tool_choices_that_allow(reply):
    if not reply["calls"]:
        return ["auto", "none"]
    return ["auto"] if reply["content"] else ["auto", "required"]


@shared.each_template(renders_calls=True)
@pytest.mark.fuzz
def test_a_grammar_accepts_what_its_template_renders(name):
    format = shared.analysis(name).format
    for case in shared.cases(name):
        for tool_choice in tool_choices_that_allow(case["expected"]):
            case_demand = demand(case["tools"], strict=False, calls=tool_choice)
            language = Language(format, case_demand, case["prompt"])
            assert case["text"] in language, (tool_choice, case["scenario"])


PARIS = hermes("get_weather", city="Paris")
NOW = hermes("get_time")
ANSWER = elements.json_value({"type": "array"})


@pytest.mark.parametrize(
    ("fields", "accepted", "refused"),
    [
        ({"calls": "none"}, ["Hi <b>"], [PARIS, "So " + PARIS]),
        (
            {},
            ["Hi", f"So {PARIS} and {NOW}."],
            [hermes("get_weather", city=1), hermes("other"), "So <tool_call>x"],
        ),
        ({"calls": "required"}, [PARIS, f"{PARIS}\n{NOW}"], ["Hi", "", hermes("get_weather")]),
        ({"calls": "required", "parallel": False}, [NOW], [NOW + NOW]),
        ({"answer": ANSWER}, ["[1]", PARIS], ["Hi", "{}"]),
        ({"answer": elements.regex("[ab]"), "calls": "none"}, ["a"], [" a", PARIS]),
    ],
)
def test_what_each_demand_allows(fields, accepted, refused):
    language = Language(PRESETS["hermes"], demand(TOOLS, **fields))
    assert [text for text in accepted + refused if text in language] == accepted


def test_reasoning_stays_free_before_a_forced_call():
    forced_call = demand([WEATHER], calls="required")
    language = Language(PRESETS["hermes"], forced_call, prompt="assistant\n<think>\n")
    assert f"Maybe <tool_call>{{x}}? No.</think>\n\n{PARIS}" in language
    assert "Hm.</think>No call." not in language
