"""vLLM's fields about tokens, and the older spellings, as far as they need no real model."""

import json

import openai
import pytest

from tests.support.samples import TIME, WEATHER, user

IDS = {"return_token_ids": True}


def complete(server, prompt, **fields):
    return server.http.post("/v1/completions", json={"prompt": prompt, **fields})


def text_of_ids(server, ids):
    return server.http.post("/detokenize", json={"tokens": ids}).json()["prompt"]


@pytest.mark.parametrize(
    ("question", "fields", "ending"),
    [
        ("#unicode", {}, "café<|end_of_text|>"),
        ("#think", {"tools": [WEATHER]}, "</tool_call><|end_of_text|>"),
        ("#hello", {"stop": "wor"}, "Hello there, world"),
        ("#long", {"max_tokens": 700}, "word word"),
    ],
)
def test_a_chat_has_the_id_of_every_token_streamed_or_not(server, question, fields, ending):
    whole = server.chat(user(question), n=2, **IDS, **fields).json()
    ids = whole["choices"][1]["token_ids"]
    assert text_of_ids(server, ids).endswith(ending)
    assert text_of_ids(server, whole["prompt_token_ids"]).count(question) == 1
    assert whole["usage"]["completion_tokens"] == 2 * len(ids)
    first, *chunks = server.chunks(user(question), **IDS, **fields)
    assert first["prompt_token_ids"] == whole["prompt_token_ids"]
    assert [id for chunk in chunks for id in chunk["choices"][0].get("token_ids", [])] == ids


def test_each_choice_of_a_completion_has_its_own_prompts_ids(server):
    prompts = ["a #hello", "b c #hello"]
    choices = complete(server, prompts, n=2, **IDS).json()["choices"]
    texts = [text_of_ids(server, choice["prompt_token_ids"]) for choice in choices]
    assert texts == [prompts[0]] * 2 + [prompts[1]] * 2
    stream = server.sdk.completions.create(
        model="m", prompt=prompts[0], stream=True, extra_body=IDS
    )
    first, *later = (chunk.choices[0] for chunk in stream)
    assert [each.prompt_token_ids for each in (first, later[0])] == [
        choices[0]["prompt_token_ids"],
        None,
    ]
    assert [id for each in (first, *later) for id in each.token_ids] == choices[0]["token_ids"]


def test_a_completion_of_no_tokens_only_reads(server):
    reply = complete(server, "#hello", max_tokens=0, echo=True, **IDS).json()
    [choice] = reply["choices"]
    assert (choice["text"], choice["token_ids"], choice["finish_reason"]) == (
        "#hello",
        [],
        "length",
    )
    assert reply["usage"]["completion_tokens"] == 0


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({"truncate_prompt_tokens": 3}, " b #hello"),
        ({"truncate_prompt_tokens": 3, "truncation_side": "right"}, "#hello a"),
        ({"truncate_prompt_tokens": -1, "max_tokens": 4092}, " a b #hello"),
    ],
)
def test_a_prompt_far_over_the_context_is_cut(server, fields, kept):
    reply = complete(server, "#hello" + " a" * 20_000 + " b #hello", echo=True, **fields).json()
    assert reply["choices"][0]["text"] == kept + "Hello there, world. The end."


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"allowed_token_ids": [10**7]}, "allowed_token_ids"),
        ({"allowed_token_ids": list(range(1025))}, "allowed_token_ids"),
        ({"allowed_token_ids": [64], "bad_words": ["a"]}, "allowed_token_ids"),
        ({"allowed_token_ids": [7], "stop_token_ids": [7], "min_tokens": 1}, "allowed_token_ids"),
        ({"bad_words": [""]}, "bad_words[0]"),
        ({"bad_words": [f"w{number}" for number in range(65)]}, "bad_words"),
        ({"bad_words": ["𝄞" * 256]}, "bad_words"),
        ({"prompt_logprobs": -1}, "prompt_logprobs"),
        ({"prompt_logprobs": 20, "n": 10}, "prompt_logprobs"),
        ({"logprobs": 5, "echo": True, "stream": True}, "logprobs"),
        ({"thinking_token_budget": -2}, "thinking_token_budget"),
        ({"truncate_prompt_tokens": -2}, "truncate_prompt_tokens"),
        ({"guided_regex": "a", "guided_choice": ["a"]}, "guided_choice"),
        ({"guided_json": "{"}, "guided_json"),
    ],
)
def test_what_is_wrong_or_would_cost_too_much_is_refused(server, fields, param):
    response = complete(server, "a " * 3000 + "#hello", **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert "replay" not in response.text


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("json", {"type": "integer"}),
        ("json", '{"type": "integer"}'),
        ("regex", "a+"),
        ("choice", ["a", "b"]),
        ("grammar", 'root ::= "a"'),
    ],
)
def test_a_guided_field_gives_the_grammar_of_its_new_spelling(watched, kind, value):
    server, engine = watched
    server.choice(user("#hello"), structured_outputs={kind: value})
    expected = engine.generation.sampling.grammar
    server.choice(user("#hello"), **{f"guided_{kind}": value})
    assert engine.generation.sampling.grammar.tag == expected.tag


def test_the_old_functions_give_one_function_call_and_take_its_result(watched):
    server, engine = watched
    fields = {"model": "m", "functions": [WEATHER["function"], TIME["function"]]}
    create = server.sdk.chat.completions.create
    [choice] = create(messages=user("#two"), **fields).choices
    call = choice.message.function_call
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})
    assert (choice.finish_reason, choice.message.tool_calls) == ("function_call", None)

    chunks = [chunk.choices[0] for chunk in create(messages=user("#two"), stream=True, **fields)]
    pieces = [each.delta.function_call for each in chunks if each.delta.function_call]
    assert (pieces[0].name, "".join(each.arguments for each in pieces)) == (
        call.name,
        call.arguments,
    )

    result = {"role": "function", "name": call.name, "content": "#hello"}
    create(messages=[*user("?"), choice.message, result], **fields)
    assert '"Paris"}}\n</tool_call>' in engine.prompt
    assert "<tool_response>\n#hello" in engine.prompt

    named = create(messages=user("#call"), function_call={"name": "get_weather"}, **fields)
    assert "get_time" not in engine.generation.sampling.grammar.tag
    assert named.choices[0].finish_reason == "stop"
    unwanted = create(messages=user("#call"), function_call="none", **fields)
    assert unwanted.choices[0].message.function_call is None
    with pytest.raises(openai.BadRequestError, match="`function_call` names 'z', which is not in"):
        create(messages=user("#call"), function_call={"name": "z"}, **fields)
