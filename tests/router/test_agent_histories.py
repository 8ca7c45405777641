"""Histories in the shapes that Codex and Claude Code send, through every template."""

import json

import pytest
from msgspec.structs import replace

from callgate_router.apis.anthropic.request import CountBody
from callgate_router.apis.body import decode
from callgate_router.apis.responses.request import ResponsesBody
from callgate_router.prompts.guard import Guard
from callgate_router.prompts.jinja import Renderer
from tests import shared
from tests.samples import ANTHROPIC_TOOLS, RESPONSES_TOOLS, user

CITIES = {"a": "Paris", "b": "Rome", "c": "Oslo"}
WORDS = ["CONTEXT", "TASK", "REMINDER", *CITIES.values()]


def codex():
    calls = [
        {"type": "function_call", "call_id": id, "name": "get_weather", "arguments": json.dumps({"city": city})}
        for id, city in CITIES.items()
    ]
    results = [{"type": "function_call_output", "call_id": id, "output": f"RESULT-{id}"} for id in "cab"]
    items = [{"role": "developer", "content": "Rules."}, *user("CONTEXT"), *user("TASK"), *calls, *results]
    body = decode(json.dumps({"input": items + user("REMINDER"), "tools": RESPONSES_TOOLS}).encode(), ResponsesBody)
    return body.request(items := body.items({}), body.toolbox(items)).prompts[0]


def claude_code():
    calls = [{"type": "tool_use", "id": id, "name": "get_weather", "input": {"city": CITIES[id]}} for id in CITIES]
    results = [{"type": "tool_result", "tool_use_id": id, "content": f"RESULT-{id}"} for id in "cab"]
    pdf = {"type": "document", "source": {"type": "base64", "data": ""}}
    messages = [*user("CONTEXT"), *user("TASK"), {"role": "assistant", "content": calls}]
    messages += user([*results, pdf, {"type": "text", "text": "REMINDER"}])
    return decode(json.dumps({"messages": messages, "tools": ANTHROPIC_TOOLS}).encode(), CountBody).conversation()


@shared.each_template()
@pytest.mark.parametrize("agent", [codex, claude_code])
def test_nothing_is_refused_or_lost_and_results_follow_their_calls(name, agent):
    study, conversation = shared.study(name), agent()
    shows_calls = study.shows_calls and study.shows_tools
    conversation = conversation if study.shows_tools else replace(conversation, tools=[])
    prompt = Renderer(study, study.format, Guard(())).render(conversation)
    assert [word for word in WORDS[: None if shows_calls else 3] if word not in prompt] == []
    assert prompt.index("RESULT-a") < prompt.index("RESULT-b") < prompt.index("RESULT-c")
