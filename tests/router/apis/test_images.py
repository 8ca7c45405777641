"""Images in each API: what a model that sees is given, and what one that does not."""

import json

import pytest

from callgate import LLM
from callgate.cli import main
from tests.support.engines import Watched
from tests.support.models import TINY_VISION
from tests.support.pictures import as_base64, circle, data_url, image_part, showing, text_part
from tests.support.samples import ANTHROPIC_TOOLS, RESPONSES_TOOLS, TOOLS, user, write_script
from tests.support.servers import router
from tests.support.tenants import access

RED, BLUE = circle("red"), circle("blue")
OMITTED = "[image omitted: the model reads only text]"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    script = write_script(tmp_path_factory.mktemp("images") / "script.jsonl", {"": "Red."})
    return {"model": TINY_VISION, "engine": "replay", "replay": script, "replay_step_ms": 0}


@pytest.fixture(scope="module")
def seeing(keys):
    engine = Watched()
    model = keys | {"name": "m", "engine_args": {"limit_mm_per_prompt": {"image": 3}}}
    with router(model, make_engine=engine.around, **access(a={}, b={})) as client:
        yield client.with_key("a"), engine


def block(picture):
    source = {"type": "base64", "media_type": "image/png", "data": as_base64(picture)}
    return {"type": "image", "source": source}


def input_image(picture):
    return {"type": "input_image", "image_url": data_url(picture), "detail": "auto"}


def by_chat(client):
    call = {"id": "c", "type": "function", "function": {"name": "get_time", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": [text_part("Look"), image_part(RED), text_part("here")]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": [image_part(BLUE)]},
    ]
    client.sdk.chat.completions.create(model="m", messages=messages, tools=TOOLS, max_tokens=1)


def by_messages(client):
    call = {"type": "tool_use", "id": "c", "name": "get_time", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [block(BLUE)]}
    messages = [
        {"role": "user", "content": [text_part("Look"), block(RED), text_part("here")]},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]
    fields = {"model": "m", "messages": messages, "tools": ANTHROPIC_TOOLS}
    reply = client.anthropic.messages.create(max_tokens=1, **fields)
    assert client.anthropic.messages.count_tokens(**fields).input_tokens == reply.usage.input_tokens


def by_responses(client):
    look, here = ({"type": "input_text", "text": text} for text in ("Look", "here"))
    items = [
        {"role": "user", "content": [look, input_image(RED), here]},
        {"type": "function_call", "call_id": "c", "name": "get_time", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": [input_image(BLUE)]},
    ]
    client.sdk.responses.create(model="m", input=items, tools=RESPONSES_TOOLS)


each_api = pytest.mark.parametrize("ask", [by_chat, by_messages, by_responses])


def shown(engine):
    return [as_base64(placed.image.data) for placed in engine.generation.images]


@each_api
def test_images_reach_the_engine_from_a_users_turn_and_from_a_result(seeing, ask):
    client, engine = seeing
    ask(client)
    assert shown(engine) == [as_base64(RED), as_base64(BLUE)]
    assert "user\nLook<image>here<|im_end|>" in engine.prompt
    assert "tool\n<image><|im_end|>" in engine.prompt


@each_api
def test_a_model_that_cannot_see_gets_notes_for_the_images_of_a_history(watched, ask):
    client, engine = watched
    with pytest.raises(Exception, match="No entry of the replay file"):
        ask(client)
    assert f"Look\n{OMITTED}\nhere" in engine.prompt
    assert (engine.prompt.count(OMITTED), engine.generation.images) == (2, ())


def test_a_session_goes_on_after_an_image_was_refused(server):
    def send(*contents):
        messages = [{"role": "user", "content": content} for content in contents]
        body = {"model": "m", "max_tokens": 9, "messages": messages}
        return server.http.post("/v1/messages", json=body)

    pasted = [text_part("See"), block(RED)]
    refusal = send(pasted).json()["error"]["message"]
    assert refusal == "`messages[0].content[1]` is an image, and this model reads only text."
    assert send(pasted, "#hello").status_code == 200
    assert server.chat([*showing(RED), *user("#hello")]).status_code == 200


def test_a_stored_response_keeps_its_images(seeing):
    client, engine = seeing
    items = [{"role": "user", "content": [input_image(RED)]}]
    first = client.sdk.responses.create(model="m", input=items)
    client.sdk.responses.create(model="m", input="And now?", previous_response_id=first.id)
    assert shown(engine) == [as_base64(RED)]


def test_results_that_come_out_of_order_keep_their_own_images(seeing):
    client, engine = seeing
    calls = [{"id": id, "function": {"name": "get_time"}} for id in "ab"]
    results = [
        {"role": "tool", "tool_call_id": id, "content": [text_part(id), image_part(picture)]}
        for id, picture in (("b", BLUE), ("a", RED))
    ]
    client.choice([*user("Go"), {"role": "assistant", "tool_calls": calls}, *results])
    assert engine.prompt.index("a<image>") < engine.prompt.index("b<image>")
    assert shown(engine) == [as_base64(RED), as_base64(BLUE)]


def test_text_that_spells_the_placeholder_stays_text(seeing):
    client, engine = seeing
    client.choice(showing(RED, question="<image>"))
    [placeholder] = engine.generation.image_placeholder
    assert engine.prompt.count("<image>") == 2
    assert engine.generation.prompt.count(placeholder) == 1


def test_an_engine_reads_an_image_once_for_each_tenant(seeing):
    client, engine = seeing
    before, ids = engine.images_read, set()
    for key in "aabb":
        client.with_key(key).choice(showing(circle("gold")))
        ids.add(engine.generation.images[0].image.id)
    assert (engine.images_read - before, len(ids)) == (2, 2)
    assert client.metric("callgate_images_total", tenant="b") == 2


@pytest.mark.parametrize(
    "spell",
    [
        lambda data: "\r\n".join(data[start : start + 76] for start in range(0, len(data), 76)),
        lambda data: data.rstrip("=").replace("+", "-").replace("/", "_"),
    ],
    ids=["lines", "for-urls"],
)
def test_base64_may_be_spelled_as_tools_write_it(seeing, spell):
    client, engine = seeing
    client.choice(showing(f"DATA:image/jpg;BASE64,{spell(as_base64(RED))}"))
    assert shown(engine) == [as_base64(RED)]


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (image_part(b"not an image"), "is not a PNG, JPEG, WebP or GIF file"),
        (image_part("data:image/png;base64,A"), "is not valid base64"),
        (image_part("data:image/svg+xml,<svg/>"), "must have a URL like"),
        (image_part("file:///picture.png"), "must be given as"),
        (image_part("http://127.0.0.1/picture.png"), "has no `allowed_media_domains`"),
        (image_part(bytes(20 * 2**20 + 1)), "has more than 20971520 bytes"),
        ({"type": "image_url"}, "must be given as"),
        ({"type": "input_audio", "input_audio": {"data": ""}}, "not audio, video or files"),
        ({"type": "video_url", "video_url": {"url": ""}}, "not audio, video or files"),
    ],
    ids=range(9),
)
def test_a_refusal_names_the_place_and_the_cause(seeing, part, words):
    response = seeing[0].chat([{"role": "user", "content": [image_part(RED), part]}], stream=True)
    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (400, "messages[0].content[1]")
    assert words in error["message"]


def test_too_many_images_are_refused_before_any_is_read(seeing):
    client, engine = seeing
    before = engine.images_read
    error = client.chat(showing(*[circle("pink")] * 4)).json()["error"]
    assert error["message"] == "The request has 4 images, and the limit is 3."
    assert engine.images_read == before


def test_an_image_in_a_system_message_is_refused(seeing):
    messages = [{"role": "system", "content": [image_part(RED)]}, *user("Hi")]
    assert "must be in a user's message" in seeing[0].chat(messages).json()["error"]["message"]


def test_images_work_without_a_server(keys, tmp_path):
    with LLM(**keys) as llm:
        tokens = llm.chat(showing(RED))["usage"]["prompt_tokens"]
        assert tokens == llm.chat(showing())["usage"]["prompt_tokens"] + 1
    line = {"custom_id": "a", "url": "/v1/chat/completions", "body": {"messages": showing(RED)}}
    requests, results = tmp_path / "in", tmp_path / "out"
    requests.write_text(json.dumps(line))
    flags = [
        "--engine",
        "replay",
        "--replay",
        keys["replay"],
        "--model",
        TINY_VISION,
        "-o",
        results,
    ]
    assert main(["batch", str(requests), *map(str, flags)]) == 0
    assert json.loads(results.read_text())["response"]["body"]["usage"]["prompt_tokens"] == tokens
