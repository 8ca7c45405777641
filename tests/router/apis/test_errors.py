"""What OpenAI's routes answer to a bad request."""

import json

import pytest

from tests.support.samples import TOOLS, tool, user
from tests.support.servers import router

# Each step refers to the next one twice, so the schema has 2**50 paths.
STEPS = {f"a{step}": {"allOf": [{"$ref": f"#/$defs/a{step + 1}"}] * 2} for step in range(50)}
DOUBLING = {"type": "object", "not": {"$ref": "#/$defs/a0"}, "$defs": STEPS | {"a50": {}}}
DEEP = json.loads('{"items":' * 65 + "{}" + "}" * 65)
IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]


def schema_format(schema):
    return {"type": "json_schema", "json_schema": {"schema": schema, "strict": True}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot", "content": ""}]}, "messages[0].role"),
        ({"messages": [{"content": ""}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": IMAGE}, "messages[0].content[0]"),
        ({"temperature": -1}, "temperature"),
        ({"top_p": "high"}, "top_p"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"n": 129}, "n"),
        ({"stop": ["a"] * 65}, "stop"),
        ({"stop": "a" * 1025}, "stop"),
        ({"stop": ["🌧" * 1000 + str(number) for number in range(64)]}, "stop"),
        ({"messages": user("a") * 10_001}, "messages"),
        ({"tools": [tool(f"t{number}") for number in range(1025)]}, "tools"),
        ({"tools": [tool("t", deep=DEEP)]}, "tools"),
        ({"response_format": schema_format(DOUBLING)}, "response_format"),
        ({"chat_template_kwargs": DEEP}, "chat_template_kwargs"),
        ({"response_format": schema_format(DEEP)}, "response_format"),
        ({"seed": 2**63}, "seed"),
        ({"min_tokens": 5, "max_tokens": 4}, "min_tokens"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logit_bias": {"word": 1}}, "logit_bias"),
        ({"logit_bias": {"999999": 1}}, "logit_bias"),
        ({"stop_token_ids": [-1]}, "stop_token_ids"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
        ({"tools": TOOLS, "tool_choice": "always"}, "tool_choice"),
        ({"chat_template": "{{ 1 }}"}, "chat_template"),
        ({"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs"),
        ({"continue_final_message": True, "add_generation_prompt": True}, "continue_final_message"),
        ({"reasoning_effort": "utmost"}, "reasoning_effort"),
        ({"use_beam_search": True}, "use_beam_search"),
        ({"prompt_logprobs": 0}, "prompt_logprobs"),
        ({"logprobs": True}, "logprobs"),  # This one the engine refuses.
    ],
)
def test_a_bad_field_is_named(server, fields, param, stream):
    response = server.chat(**{"messages": user("#hello"), "stream": stream} | fields)
    error = response.json()["error"]
    assert response.status_code == 400
    assert (error["type"], error["param"]) == ("invalid_request_error", param)
    assert param in error["message"]


@pytest.mark.parametrize("prompt", ["", [], [10**9], [1, "a"], None, ["a"] * 129])
def test_a_bad_completion_prompt_is_named(server, prompt):
    response = server.http.post("/v1/completions", json={"prompt": prompt})
    assert (response.status_code, response.json()["error"]["param"]) == (400, "prompt")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"[]", 400),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}', 400),
        (b'{"tools": [{"a": ' + b"[" * 100_000, 400),
        (b" " * (33 * 2**20), 413),
        (b'{"tools": [' + b"{}," * 2**20, 413),
    ],
    ids=["empty", "array", "not UTF-8", "deep", "large", "many values"],
)
def test_a_bad_body_is_refused(server, body, status):
    response = server.http.post("/v1/chat/completions", content=body)
    assert response.status_code == status
    assert response.json()["error"]["type"] == "invalid_request_error"


def test_a_body_saved_with_a_byte_order_mark_is_read(server):
    body = json.dumps({"messages": user("#hello")}).encode("utf-8-sig")
    assert server.http.post("/v1/chat/completions", content=body).status_code == 200


def test_an_unknown_model_or_route_is_404(server):
    response = server.chat(user("#hello"), model="org/alais")
    assert (response.status_code, response.json()["error"]["code"]) == (404, "model_not_found")
    assert "did you mean 'org/alias'" in response.json()["error"]["message"]
    assert server.http.get("/v1/nothing").json()["error"]["message"] == "Not Found: GET /v1/nothing"


@pytest.mark.parametrize(("words", "max_tokens", "size"), [(5000, None, 5032), (10, 4090, 42)])
def test_overflow_gives_the_limit_and_the_size(server, words, max_tokens, size):
    response = server.chat(user("word " * words + "#hello"), max_tokens=max_tokens, stream=True)
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (400, "context_length_exceeded")
    assert "maximum context length is 4096 tokens" in error["message"]
    assert f"has {size} tokens" in error["message"]


def test_a_key_guards_all_but_health_and_metrics(replayed):
    with router(replayed, api_keys=["secret"]) as server:
        assert server.chat(user("#hello")).json()["error"]["code"] == "invalid_api_key"
        assert server.http.post("/tokenize", json={"prompt": "a"}).status_code == 401
        assert server.http.get("/v1/models").status_code == 401
        assert server.http.get("/health").status_code == 200
        assert server.http.get("/metrics").status_code == 200
        server.http.headers["authorization"] = "Bearer secret"
        assert server.chat(user("#hello")).status_code == 200


def test_a_response_does_not_repeat_more_than_a_stream_can_hold(server):
    body = {"input": "#hello", "stream": True, "metadata": {"a": "b" * 5_000_000}}
    response = server.http.post("/v1/responses", json=body)
    assert response.status_code == 400
    assert "`metadata`" in response.json()["error"]["message"]


def test_a_model_that_generates_says_so_when_asked_to_embed(server):
    error = server.http.post("/v1/embeddings", json={"model": "m", "input": "a"}).json()["error"]
    assert error["code"] == "unsupported_task"
    assert "Use /v1/chat/completions" in error["message"]
