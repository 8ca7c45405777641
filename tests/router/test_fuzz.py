"""schemathesis against every route, with bodies that fit the routes' own types and bodies that do not."""

import json
import os

import hypothesis
import msgspec
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis.generation import GenerationMode

from callgate_router.apis.anthropic.request import CountBody, MessagesBody
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.completions import CompletionBody
from callgate_router.apis.openai.tokens import DetokenizeBody, TokenizeBody
from callgate_router.apis.responses.request import ResponsesBody
from tests.samples import hermes, write_script
from tests.servers import router

BODIES = {
    "/v1/chat/completions": ChatBody,
    "/v1/completions": CompletionBody,
    "/v1/responses": ResponsesBody,
    "/v1/messages": MessagesBody,
    "/v1/messages/count_tokens": CountBody,
    "/tokenize": TokenizeBody,
    "/detokenize": DetokenizeBody,
}
NEEDED = ("messages", "max_tokens", "prompt", "input", "tokens")
EXAMPLES = int(os.environ.get("CALLGATE_FUZZ_FACTOR", 1)) * 40


def operation(path):
    [body], schemas = msgspec.json.schema_components([BODIES[path]], ref_template="#/components/schemas/{name}")
    post = {"requestBody": {"required": True, "content": {"application/json": {"schema": body}}}, "responses": {}}
    spec = {"openapi": "3.1.0", "info": {"title": "", "version": ""}, "paths": {path: {"post": post}}}
    return schemathesis.openapi.from_dict(spec | {"components": {"schemas": schemas}})[path]["POST"]


@pytest.fixture(scope="module")
def server(replayed, tmp_path_factory):
    script = write_script(tmp_path_factory.mktemp("fuzz") / "script", {"": "Hi " + hermes("f", a=1)})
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
        # A whole body seldom gets past its first refused field, so parts of it are sent too.
        bodies = [case.body]
        if isinstance(case.body, dict):
            needed = {key: case.body[key] for key in NEEDED if key in case.body}
            bodies += [needed | dict(rng.sample(list(case.body.items()), min(2, len(case.body)))) for _ in range(4)]
        for body in bodies:
            response = server.http.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
            statuses.add(response.status_code)
            assert response.status_code < 500, body
            assert "The server failed" not in response.text, body

    send()
    assert (200 if mode == GenerationMode.POSITIVE else 400) in statuses
