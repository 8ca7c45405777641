"""Chat Completions, as a client sees it. A prompt such as "#hello" picks a scripted output."""

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.support.samples import TOOLS, user
from tests.support.servers import router

HELLO = "Hello there, world. The end."
PARIS = ("get_weather", '{"city": "Paris"}')
CUT_CALL = ("get_weather", '{"city": "')


def summary(choice):
    """Return a choice's text, its calls and why it ended."""
    functions = [call.function for call in choice.message.tool_calls or ()]
    calls = [(function.name, function.arguments) for function in functions]
    return choice.message.content or "", calls, choice.finish_reason


@pytest.mark.parametrize(
    ("prompt", "fields", "expected"),
    [
        ("#hello", {}, (HELLO, [], "stop")),
        ("#hello", {"max_tokens": 2}, ("Hello there", [], "length")),
        ("#hello", {"max_tokens": 9, "max_completion_tokens": 1}, ("Hello", [], "length")),
        ("#hello", {"stop": "e, wo"}, ("Hello ther", [], "stop")),
        ("#hello", {"stop": ["end", "ld", ""]}, ("Hello there, wor", [], "stop")),
        ("#hello", {"stop": ["end.!", "there, we"]}, (HELLO, [], "stop")),
        ("#hello", {"stop": ",", "include_stop_str_in_output": True}, ("Hello there,", [], "stop")),
        ("#hello", {"stop": "e", "min_tokens": 6}, ("Hello there, world. The ", [], "stop")),
        ("#hello", {"stop_token_ids": [11]}, ("Hello there", [], "stop")),
        ("#hello", {"ignore_eos": True, "max_tokens": 10}, (HELLO + "Hello", [], "length")),
        ("#unicode", {}, ("東京 🌧️ 𝄞 café", [], "stop")),
        ("#unicode", {"max_tokens": 1}, ("", [], "length")),
        ("#special", {}, ("ab", [], "stop")),
        ("#special", {"skip_special_tokens": False}, ("a<|start_of_role|>b", [], "stop")),
        ("#call", {"tools": TOOLS}, ("", [PARIS], "tool_calls")),
        ("#call", {"tools": TOOLS, "max_tokens": 4}, ("", [], "length")),
        ("#call", {"tools": TOOLS, "max_tokens": 16}, ("", [CUT_CALL], "length")),
        ("#two", {"tools": TOOLS}, ("Let me look.", [PARIS, ("get_time", "{}")], "tool_calls")),
        (
            "#two",
            {"tools": TOOLS, "parallel_tool_calls": False},
            ("Let me look.", [PARIS], "tool_calls"),
        ),
        ("#broken", {"tools": TOOLS}, ("", [("get_weather", '{"city": Paris}}')], "stop")),
        ("#hello", {"tools": [], "tool_choice": "auto", "unheard_of": 1}, (HELLO, [], "stop")),
    ],
)
def test_streamed_and_whole_replies_agree(server, prompt, fields, expected):
    whole = ChatCompletion.model_validate(server.chat(user(prompt), **fields).json())
    completions = server.sdk.chat.completions
    with completions.stream(model="m", messages=user(prompt), extra_body=fields) as stream:
        for event in stream:
            if event.type == "chunk":
                ChatCompletionChunk.model_validate(event.chunk.to_dict())
        streamed = stream.current_completion_snapshot
    assert summary(whole.choices[0]) == summary(streamed.choices[0]) == expected


def test_tool_choice_none_gives_no_calls(server):
    choice = server.choice(user("#call"), tools=TOOLS, tool_choice="none")
    assert "tool_calls" not in choice["message"]
    assert choice["finish_reason"] == "stop"


def test_a_call_has_its_id_and_name_in_its_first_delta_only(server):
    deltas = [chunk["choices"][0]["delta"] for chunk in server.chunks(user("#two"), tools=TOOLS)]
    parts = [part for delta in deltas for part in delta.get("tool_calls", ())]
    heads = [part for part in parts if "id" in part]
    assert [delta.get("role") for delta in deltas] == ["assistant"] + [None] * (len(deltas) - 1)
    assert [(head["index"], head["type"], head["function"]["name"]) for head in heads] == [
        (0, "function", "get_weather"),
        (1, "function", "get_time"),
    ]
    assert heads[0] is parts[0]
    assert heads[0]["id"] != heads[1]["id"]
    later_parts = [part for part in parts if part not in heads]
    later_keys = {(*part, *part["function"]) for part in later_parts}
    assert later_keys == {("index", "function", "arguments")}


def test_usage_comes_last_and_only_when_asked_for(server):
    *chunks, last = server.chunks(user("#hello"), stream_options={"include_usage": True})
    assert [chunk["usage"] for chunk in chunks] == [None] * len(chunks)
    assert last["choices"] == []
    assert last["usage"] == {
        "prompt_tokens": 32,
        "completion_tokens": 9,
        "total_tokens": 41,
        "prompt_tokens_details": {"cached_tokens": 0},
    }
    assert not any("usage" in chunk for chunk in server.chunks(user("#hello")))


def test_n_choices_count_the_prompt_once(server):
    reply = server.chat(user("#hello"), n=3).json()
    assert [choice["index"] for choice in reply["choices"]] == [0, 1, 2]
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (32, 27)
    choices = [chunk["choices"][0] for chunk in server.chunks(user("#hello"), n=3)]
    assert sorted(choice["index"] for choice in choices if choice["finish_reason"]) == [0, 1, 2]


def test_an_alias_serves_and_is_listed(server):
    assert server.chat(user("#hello"), model="org/alias").json()["model"] == "org/alias"
    listed = [(model.id, model.max_model_len) for model in server.sdk.models.list()]
    assert listed == [("m", 4096), ("org/alias", 4096)]
    assert server.sdk.models.retrieve("org/alias").id == "org/alias"


def test_metrics_count_what_the_client_was_told(server):
    names = [f"callgate_{name}_total" for name in ("prompt_tokens", "output_tokens", "requests")]
    before = [server.metric(name, model="m") for name in names]
    usage = server.chat(user("#hello"), model="org/alias").json()["usage"]
    added = [server.metric(name, model="m") - old for name, old in zip(names, before, strict=True)]
    assert added == [usage["prompt_tokens"], usage["completion_tokens"], 1]


def test_a_reply_that_is_continued_inside_its_reasoning_goes_on_as_reasoning(server):
    messages = [*user("#inside"), {"role": "assistant", "content": "<think>Okay,"}]
    message = server.choice(messages, continue_final_message=True)["message"]
    assert (message["reasoning"].strip(), message["content"]) == ("so no.", "Hi")


def test_percent_signs_in_a_models_name_stay_text(replayed):
    name = "100%b%s"
    with router(replayed | {"name": name}) as server:
        completions = server.sdk.chat.completions
        chunks = list(completions.create(model=name, messages=user("#hello"), stream=True))
    assert {chunk.model for chunk in chunks} == {name}
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == HELLO


def test_a_model_can_lower_a_max_tokens_that_does_not_fit(replayed):
    small = replayed | {"engine_args": {"max_model_len": 100}}
    with router(small | {"lower_max_tokens": True}, small | {"name": "plain"}) as server:
        lowered = server.chat(user("#long"), max_tokens=32_000).json()
        completion = server.sdk.completions.create(model="m", prompt="#long", max_tokens=32_000)
        fitting = server.chat(user("#long"), max_tokens=5).json()
        too_long = server.chat(user("word " * 100 + "#long"), max_tokens=32_000).json()
        refused = server.chat(user("#long"), model="plain", max_tokens=32_000).json()
    assert lowered["choices"][0]["finish_reason"] == "length"
    assert lowered["usage"]["total_tokens"] == completion.usage.total_tokens == 100
    assert fitting["usage"]["completion_tokens"] == 5
    assert too_long["error"]["code"] == refused["error"]["code"] == "context_length_exceeded"
