"""How the BFCL benchmark reads its cases and judges replies. The case here is made up."""

import json
from zipfile import ZipFile

import pytest

from benchmarks.bfcl.cases import sample_cases
from benchmarks.bfcl.scoring import outcome
from tests.support.samples import user

PROPERTIES = {
    "city": {"type": "string"},
    "filter": {"type": "dict", "properties": {"km": {"type": "float"}}},
}
FUNCTION = {
    "name": "map.find",
    "parameters": {"type": "dict", "required": ["city"], "properties": PROPERTIES},
}
ANSWER = [
    {"map.find": {"city": ["New York, NY", "NYC"], "filter": ["", {"km": [2.0]}]}},
    {"map.find": {"city": ["Rome"]}},
]
NYC = '{"city": "NYC"}'
ROME = '{"city": "Rome"}'


@pytest.fixture
def case(tmp_path):
    question = {"id": "a", "question": [user("Find them.")], "function": [FUNCTION]}
    with ZipFile(tmp_path / "wheel", "w") as wheel:
        wheel.writestr("bfcl_eval/data/BFCL_v4_live_parallel.json", json.dumps(question))
        answer = json.dumps({"id": "a", "ground_truth": ANSWER})
        wheel.writestr("bfcl_eval/data/possible_answer/BFCL_v4_live_parallel.json", answer)
    [only] = sample_cases(tmp_path / "wheel", ["live_parallel"], count=5, seed=0)
    return only


def choice(*arguments, name="map_find", content=None, finish="tool_calls"):
    calls = [{"function": {"name": name, "arguments": text}} for text in arguments]
    return {"message": {"content": content, "tool_calls": calls}, "finish_reason": finish}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (choice(NYC, ROME), "right"),
        (choice(ROME, '{"city": "new york ny", "filter": {"km": 2}}'), "right"),
        (choice(ROME, '{"city": "NYC", "filter": {"km": 3}}'), "wrong"),
        (choice(ROME, '{"city": "NYC", "zoom": 1}'), "wrong"),
        (choice(ROME, ROME), "wrong"),
        (choice(NYC), "wrong"),
        (choice(NYC, "{}"), "invalid"),
        (choice(NYC, '{"city": Rome}'), "invalid"),
        (choice(NYC, ROME, name="find"), "invalid"),
        (choice(NYC, ROME, finish="stop"), "invalid"),
        (choice(content="<tool_call>{", finish="stop"), "invalid"),
        (choice(content="Where?", finish="stop"), "no call"),
        (choice(NYC, ROME, finish="length"), "cut"),
    ],
)
def test_a_reply_is_judged(case, reply, expected):
    assert outcome(case, reply, call_marker="<tool_call>") == expected
