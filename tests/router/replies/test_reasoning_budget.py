"""Limits on reasoning, and hiding it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import shared
from tests.support.engines import Watched
from tests.support.samples import TOOLS, hermes, user, write_script
from tests.support.servers import router, text_of

THOUGHT = "one two three four five six"
THINKING = f"<think>{THOUGHT}</think>"
SCRIPT = {
    "#call": THINKING + hermes("get_time"),
    "#plain": THOUGHT,
    "#open": f"{THOUGHT}</think>Done.",
    "#wide": "<think>𝄞𝄞𝄞𝄞</think>Done.",
    "#channels": f"<|channel|>analysis<|message|>{THOUGHT}<|end|>"
    "<|start|>assistant<|channel|>final<|message|>Done.",
    "": THINKING + "Done.",
}


@pytest.fixture(scope="module")
def model(replayed, tmp_path_factory):
    script = write_script(tmp_path_factory.mktemp("budget") / "script", SCRIPT)
    return replayed | {"replay": script, "replay_step_ms": 1}


@pytest.fixture(scope="module")
def rig(model):
    engine = Watched()
    with router(model, make_engine=engine.around) as server:
        yield server, engine


def parts(server, question, **fields):
    message = server.choice(user(question), **fields)["message"]
    return message.get("reasoning", ""), message["content"]


@pytest.mark.parametrize(
    ("question", "budget", "expected"),
    [
        ("", 0, ("", "Done.")),
        ("", 2, ("one two", "Done.")),
        ("", 6, (THOUGHT, "Done.")),
        ("", -1, (THOUGHT, "Done.")),
        ("#plain", 2, ("", THOUGHT)),
        ("#wide", 1, ("𝄞", "Done.")),
    ],
)
def test_reasoning_ends_at_the_budget(rig, question, budget, expected):
    assert parts(rig[0], question, thinking_token_budget=budget) == expected


def test_the_engine_goes_on_after_the_marker_within_its_grammar(rig):
    server, engine = rig
    fields = {"tools": TOOLS, "tool_choice": "required", "return_token_ids": True}
    reply = server.chat(user("#call"), thinking_token_budget=2, max_tokens=50, **fields).json()
    [choice], last = reply["choices"], engine.generation
    assert choice["finish_reason"] == "tool_calls"
    assert engine.prompt.endswith("<think>one two</think>")
    assert (last.resumed_tokens, last.sampling.max_tokens) == (choice["token_ids"][:4], 46)
    assert last.sampling.grammar
    assert len(choice["token_ids"]) == reply["usage"]["completion_tokens"]


def test_a_reply_outlasts_the_queues_timeout_after_its_marker(model):
    keys = {"max_running_requests": 1, "queue_timeout_s": 0.3, "replay_step_ms": 30}
    with (
        router(model | keys) as server,
        ThreadPoolExecutor(1) as pool,
        server.stream(user(""), thinking_token_budget=4) as response,
    ):
        pool.submit(server.chat, user("#plain"), ignore_eos=True, max_tokens=25)
        assert text_of(response.iter_lines()) == "Done."


def test_max_tokens_still_holds(rig):
    for max_tokens in range(1, 8):
        reply = rig[0].chat(user(""), thinking_token_budget=2, max_tokens=max_tokens).json()
        assert reply["usage"]["completion_tokens"] == min(max_tokens, 7)


def test_every_api_has_a_budget(rig):
    server, _ = rig
    thinking = {"type": "enabled", "budget_tokens": 2}
    with server.anthropic.messages.stream(
        model="m", messages=user("Hi"), max_tokens=50, thinking=thinking
    ) as stream:
        thought, answer = stream.get_final_message().content
    assert (thought.thinking, answer.text) == ("one two", "Done.")
    budget = {"model": "m", "extra_body": {"thinking_token_budget": 2}}
    response = server.sdk.responses.create(input="Hi", **budget)
    assert [item.content[0].text for item in response.output] == ["one two", "Done."]
    completion = server.sdk.completions.create(prompt="#open <think>", **budget)
    assert completion.choices[0].text.startswith("one two")
    assert "three" not in completion.choices[0].text


@shared.needs_templates
def test_a_format_with_channels_gets_its_own_marker(model):
    with router(model | {"chat_template": str(shared.path("gpt-oss"))}) as server:
        assert parts(server, "#channels") == (THOUGHT, "Done.")
        assert parts(server, "#channels", thinking_token_budget=3)[0] == "one two three"


def test_a_budget_that_cannot_be_enforced_is_refused(rig):
    tag = {"type": "structural_tag", "format": {"type": "any_text"}}
    response = rig[0].chat(user(""), thinking_token_budget=2, response_format=tag)
    assert (response.status_code, response.json()["error"]["param"]) == (
        400,
        "thinking_token_budget",
    )


def test_reasoning_can_be_left_out_and_is_still_counted(rig):
    server, _ = rig
    reply = server.chat(user(""), include_reasoning=False).json()
    assert reply["choices"][0]["message"] == {
        "role": "assistant",
        "content": "Done.",
        "refusal": None,
    }
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] >= 6
    assert "three" not in str(server.chunks(user(""), include_reasoning=False))
    response = server.sdk.responses.create(
        model="m", input="Hi", extra_body={"include_reasoning": False}
    )
    assert [item.type for item in response.output] == ["message"]
