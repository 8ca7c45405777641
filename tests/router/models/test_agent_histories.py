"""Histories in the shapes that Codex and Claude Code send, through every template."""

import json

import pytest
from msgspec.structs import replace

from callgate_router.apis.anthropic.request import CountTokensBody
from callgate_router.apis.body import decode
from callgate_router.apis.responses.request import ResponsesBody
from tests.support import shared
from tests.support.rendering import renderer
from tests.support.samples import ANTHROPIC_TOOLS, RESPONSES_TOOLS, user

CITIES = {"a": "Paris", "b": "Rome", "c": "Oslo"}
USER_TEXTS = ["CONTEXT", "TASK", "REMINDER"]


def codex():
    calls = [
        {
            "type": "function_call",
            "call_id": id,
            "name": "get_weather",
            "arguments": json.dumps({"city": city}),
        }
        for id, city in CITIES.items()
    ]
    results = [
        {"type": "function_call_output", "call_id": id, "output": f"RESULT-{id}"} for id in "cab"
    ]
    sent = [
        {"role": "developer", "content": "Rules."},
        *user("CONTEXT"),
        *user("TASK"),
        *calls,
        *results,
        *user("REMINDER"),
    ]
    body = decode(json.dumps({"input": sent, "tools": RESPONSES_TOOLS}).encode(), ResponsesBody)
    items = body.read_items({})
    return body.to_request(items, body.map_tools(items)).prompts[0]


def claude_code():
    calls = [
        {"type": "tool_use", "id": id, "name": "get_weather", "input": {"city": CITIES[id]}}
        for id in CITIES
    ]
    results = [
        {"type": "tool_result", "tool_use_id": id, "content": f"RESULT-{id}"} for id in "cab"
    ]
    pdf = {"type": "document", "source": {"type": "base64", "data": ""}}
    messages = [*user("CONTEXT"), *user("TASK"), {"role": "assistant", "content": calls}]
    messages += user([*results, pdf, {"type": "text", "text": "REMINDER"}])
    body = decode(
        json.dumps({"messages": messages, "tools": ANTHROPIC_TOOLS}).encode(), CountTokensBody
    )
    return body.to_conversation()


@shared.each_template()
@pytest.mark.parametrize("agent", [codex, claude_code])
def test_nothing_is_refused_or_lost_and_results_follow_their_calls(name, agent):
    analysis = shared.analysis(name)
    conversation = agent()
    if not analysis.shows_tools:
        conversation = replace(conversation, tools=[])
    expected = [*USER_TEXTS, *CITIES.values()]
    prompt = renderer(name).render(conversation)
    assert [word for word in expected if word not in prompt] == []
    assert prompt.index("RESULT-a") < prompt.index("RESULT-b") < prompt.index("RESULT-c")
