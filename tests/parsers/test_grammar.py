import json
import random

import jsonschema_rs
import pytest

import callgate
from callgate_parsers.grammar import elements
from callgate_parsers.presets import PRESETS
from tests import shared
from tests.parsers.grammars import Language, demand
from tests.parsers.reading import events_of
from tests.samples import TIME, TOOLS, WEATHER, hermes, tool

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
every_preset = pytest.mark.parametrize("preset", {format: name for name, format in PRESETS.items()}.values())


def check_walks(format, prompt, count):
    language = Language(format, demand([PLAN, TIME], calls="required"), prompt)
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in (PLAN, TIME)}
    rng = random.Random(0)
    texts = list(filter(None, (language.walk(rng) for _ in range(count))))
    assert len(texts) > count // 2
    for text in texts:
        message = callgate.collect(events_of(format, [text], [PLAN, TIME], prompt))
        assert message.calls, text
        assert not message.content.strip(), text
        for call in message.calls:
            assert call.complete, text
            assert jsonschema_rs.is_valid(schemas[call.name], json.loads(call.arguments)), text


@every_preset
def test_random_walks_of_a_presets_grammar_are_valid_calls(preset):
    check_walks(PRESETS[preset], "", 12)


@shared.each_template(renders_calls=True)
def test_random_walks_of_a_derived_grammar_are_valid_calls(name):
    study = shared.study(name)
    check_walks(study.format, study.trials[0].prompt, 12)


@shared.each_template(renders_calls=True)
def test_a_grammar_accepts_what_its_template_renders(name):
    format = shared.study(name).format
    for case in shared.cases(name):
        expected = case["expected"]
        only_calls = expected["calls"] and not expected["content"]
        for calls in ["auto", "required"] if only_calls else ["auto"] if expected["calls"] else ["auto", "none"]:
            language = Language(format, demand(case["tools"], strict=False, calls=calls), case["prompt"])
            assert case["text"] in language, (calls, case["scenario"])


PARIS, NOW = hermes("get_weather", city="Paris"), hermes("get_time")
ANSWER = elements.json_value({"type": "array"})


@pytest.mark.parametrize(
    ("fields", "accepted", "refused"),
    [
        ({"calls": "none"}, ["Hi <b>"], [PARIS, "So " + PARIS]),
        ({}, ["Hi", f"So {PARIS} and {NOW}."], [hermes("get_weather", city=1), hermes("other"), "So <tool_call>x"]),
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
    language = Language(PRESETS["hermes"], demand([WEATHER], calls="required"), "assistant\n<think>\n")
    assert f"Maybe <tool_call>{{x}}? No.</think>\n\n{PARIS}" in language
    assert "Hm.</think>No call." not in language
