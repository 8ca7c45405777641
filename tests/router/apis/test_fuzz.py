"""Fuzzes every route with schemathesis, with bodies that fit its type and bodies that do not."""

import json
import os

import hypothesis
import msgspec
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis.generation import GenerationMode

from callgate_router.apis.anthropic.request import CountTokensBody, MessagesBody
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.completions import CompletionBody
from callgate_router.apis.openai.tokenize import DetokenizeBody, TokenizeBody
from callgate_router.apis.responses.request import ResponsesBody
from tests.support.samples import hermes, user, write_script
from tests.support.servers import router

pytestmark = pytest.mark.fuzz

BODIES = {
    "/v1/chat/completions": ChatBody,
    "/v1/completions": CompletionBody,
    "/v1/responses": ResponsesBody,
    "/v1/messages": MessagesBody,
    "/v1/messages/count_tokens": CountTokensBody,
    "/tokenize": TokenizeBody,
    "/detokenize": DetokenizeBody,
}
_COMMON = {"messages": user("Hi"), "max_tokens": 9, "input": "Hi", "tokens": [1]}
VALID = dict.fromkeys(BODIES, _COMMON) | {"/v1/completions": {"prompt": "Hi"}}
EXAMPLES = int(os.environ.get("CALLGATE_FUZZ_FACTOR", 1)) * 40


def operation(path):
    """Return the OpenAPI operation of a route, with the schema of its body's type."""
    [body], schemas = msgspec.json.schema_components(
        [BODIES[path]], ref_template="#/components/schemas/{name}"
    )
    post = {
        "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
        "responses": {},
    }
    spec = {
        "openapi": "3.1.0",
        "info": {"title": "", "version": ""},
        "paths": {path: {"post": post}},
    }
    return schemathesis.openapi.from_dict(spec | {"components": {"schemas": schemas}})[path]["POST"]


def variants(body, valid, rng):
    """Return a body, and smaller ones that have only two of its optional fields.

    A whole generated body seldom gets past its first refused field.
    """
    if not isinstance(body, dict):
        return [body]
    required = {key: body[key] for key in valid if key in body}
    bodies = [body]
    for base in (required, required, required, valid):
        fields = rng.sample(list(body.items()), min(2, len(body)))
        bodies.append(base | dict(fields))
    return bodies


@pytest.fixture(scope="module")
def server(replayed, tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "script"
    script = write_script(path, {"": "Hi " + hermes("f", a=1)})
    with router(replayed | {"replay": script, "engine_args": {"max_model_len": 1024}}) as client:
        yield client


@pytest.mark.parametrize("mode", GenerationMode)
@pytest.mark.parametrize("path", BODIES)
def test_no_body_gives_a_500(server, path, mode):
    statuses = set()

    @hypothesis.settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation(path).as_strategy(mode), strategies.randoms())
    def send(case, rng):
        for body in variants(case.body, VALID[path], rng):
            content = body if isinstance(body, bytes) else json.dumps(body)
            response = server.http.post(path, content=content)
            statuses.add(response.status_code)
            assert response.status_code < 500, body
            assert "The server failed" not in response.text, body

    send()
    assert (200 if mode == GenerationMode.POSITIVE else 400) in statuses
