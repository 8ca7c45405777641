"""Replies whose engine is lost on the way."""

import asyncio
import json

import openai
import pytest

from callgate_router.core.engine import Admitted
from callgate_router.core.errors import EngineLost, unavailable
from callgate_router.replies import retries
from tests.support.engines import local_engine
from tests.support.samples import TOOLS, hermes, tool, user, write_script
from tests.support.servers import router

SCRIPT = {
    "#two": "Voilà 🌧️.\n" + hermes("get_weather", city="東京") + "\n" + hermes("get_time"),
    "#good": hermes("count", n=12345),
    "#bad": hermes("count", n="twelve or so"),
    "#other": hermes("subtract", n=1),
    "#json": '{"n": 1, "more": true}',
    "#words": "one two three four five six",
}
COUNT = tool("count", ["n"], n={"type": "integer"})
SHAPE = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}


class Fragile:
    """The replay engine, lost once for each of `lives` after that many tokens."""

    def __init__(self):
        self.lives = []
        self.generations = []

    def around(self, model):
        self._engine = local_engine(model)
        return self

    async def generate(self, generation, emit):
        self.generations.append(generation)
        if not self.lives:
            return await self._engine.generate(generation, emit)
        outputs = []
        await self._engine.generate(generation, outputs.append)
        for output in outputs[: 2 + self.lives.pop(0)]:
            emit(output)
            if output == Admitted():
                emit(output)  # As when it is handed over to another replica.
            await asyncio.sleep(0)
        raise unavailable("The engine died.", EngineLost)


@pytest.fixture(scope="module")
def rig(replayed, tmp_path_factory):
    engine, script = Fragile(), write_script(tmp_path_factory.mktemp("replay") / "script", SCRIPT)
    with router(replayed | {"replay": script}, make_engine=engine.around) as server:
        yield server, engine


@pytest.fixture
def ask(rig, monkeypatch):
    """Gives the chunks of a stream, less their random ids."""
    monkeypatch.setattr(retries, "PAUSE_S", 0)
    server, engine = rig

    def chunks(match, lives, **fields):
        engine.lives, engine.generations = list(lives), []
        found = server.chunks(user(match), stream_options={"include_usage": True}, **fields)
        for chunk in found:
            chunk.update(id="", created=0)
            for choice in chunk.get("choices", ()):
                for call in choice["delta"].get("tool_calls", ()):
                    call["id"] = "id" in call
        return found

    return chunks


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": TOOLS},
        {"tools": TOOLS, "tool_choice": "required"},
        {"max_tokens": 20},
        {"stop": "weather"},
    ],
)
def test_a_loss_after_any_token_changes_no_chunk(ask, fields):
    undisturbed = ask("#two", [], **fields)
    for count in range(undisturbed[-1]["usage"]["completion_tokens"] + 1):
        assert ask("#two", [count], **fields) == undisturbed, count
    assert ask("#two", [3, 0, 4, 1, 2], **fields) == undisturbed


def test_the_next_engine_gets_the_tokens_so_far_and_what_is_left_of_the_limits(ask, rig):
    ask("#good", [5], tools=[COUNT], tool_choice="required", max_tokens=50, min_tokens=7)
    first, second = rig[1].generations
    assert len(second.prompt) - len(first.prompt) == 5
    assert (second.sampling.max_tokens, second.sampling.min_tokens) == (45, 2)
    assert (second.resumed, second.sampling.grammar) == (5, first.sampling.grammar)
    assert first.sampling.grammar


@pytest.mark.parametrize(
    ("match", "fields", "passes"),
    [
        ("#good", {"tools": [COUNT], "tool_choice": "required"}, True),
        ("#bad", {"tools": [COUNT], "tool_choice": "required"}, False),
        ("#other", {"tools": [COUNT], "tool_choice": "required"}, False),
        ("#words", {"tools": [COUNT], "tool_choice": "required"}, False),
        ("#json", {"response_format": {"type": "json_object"}}, True),
        (
            "#json",
            {"response_format": {"type": "json_schema", "json_schema": {"schema": SHAPE}}},
            False,
        ),
        ("#words", {"structured_outputs": {"regex": "[a-z ]+"}}, True),
        ("#words", {"structured_outputs": {"choice": ["one two three"]}}, False),
        # The router cannot check a reply against this kind, and relies on the engine.
        ("#words", {"structured_outputs": {"grammar": "root ::= [a-z ]+"}}, True),
    ],
)
def test_a_constrained_reply_that_has_moved_is_checked(ask, match, fields, passes):
    chunks = ask(match, [2], **fields)
    finished = any(
        choice["finish_reason"] for chunk in chunks for choice in chunk.get("choices", ())
    )
    assert (finished, "error" in chunks[-1]) == (passes, not passes)


def test_a_call_that_fails_the_check_never_arrives_as_whole_json(ask):
    chunks = ask("#bad", [12], tools=[COUNT], tool_choice="required")
    calls = [
        call for chunk in chunks[:-1] for call in chunk["choices"][0]["delta"].get("tool_calls", ())
    ]
    with pytest.raises(json.JSONDecodeError):
        json.loads("".join(call["function"]["arguments"] for call in calls))


@pytest.mark.parametrize(("lives", "engines"), [([0] * 50, 2), ([1] * 50, 6)])
def test_a_request_that_kills_engines_is_given_up(ask, rig, lives, engines):
    assert ask("#two", lives)[-1]["error"]["code"] == "engine_unavailable"
    assert len(rig[1].generations) == engines


def test_nor_do_the_sdks_send_it_again(rig, monkeypatch):
    monkeypatch.setattr(retries, "PAUSE_S", 0)
    server, engine = rig
    engine.lives, engine.generations = [0] * 50, []
    with pytest.raises(openai.InternalServerError, match="Two engines"):
        server.sdk.with_options(max_retries=2).chat.completions.create(
            model="m", messages=user("#words")
        )
    assert len(engine.generations) == 2
