"""Routes: their targets, their fallbacks, and what is written down about them."""

import json
from collections import Counter
from contextlib import contextmanager

import pytest

from callgate_router.core.errors import no_replica
from tests.support.engines import Watched
from tests.support.samples import ANTHROPIC_TOOLS, TOOLS, hermes, user, write_script
from tests.support.servers import router, wait_for
from tests.support.tenants import access, usage_record

# Granite's own template writes calls as JSON. This one writes a tag for each argument.
TAGGED_TEMPLATE = """\
{% if tools %}Tools: {{ tools | tojson }}
{% endif %}{% for m in messages %}<|start_of_role|>{{ m.role }}<|end_of_role|>{{ m.content or '' }}\
{% for call in m.tool_calls or [] %}<function={{ call.function.name }}>
{% for key, value in call.function.arguments.items() %}<parameter={{ key }}>
{{ value if value is string else value | tojson }}
</parameter>
{% endfor %}</function>{% endfor %}<|end_of_text|>
{% endfor %}{% if add_generation_prompt %}<|start_of_role|>assistant<|end_of_role|>{% endif %}"""
LONG = "word " * 700


def tagged(city):
    return f"<function=get_weather>\n<parameter=city>\n{city}\n</parameter>\n</function>"


@pytest.fixture(scope="module")
def server(replayed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    in_json = write_script(folder / "json", {"": hermes("get_weather", city="Paris")})
    in_tags = write_script(folder / "tags", {"": tagged("Rome")})
    only_one = {"max_running_requests": 1, "max_waiting_requests": 0, "replay_step_ms": 20}
    models = [
        replayed | {"name": "old"},
        replayed | {"name": "new"},
        replayed | {"name": "short", "replay": in_json, "engine_args": {"max_model_len": 600}},
        replayed | {"name": "narrow"} | only_one,
        replayed | {"name": "tagged", "replay": in_tags, "chat_template": TAGGED_TEMPLATE},
    ]
    routes = [
        {"name": "split", "targets": [{"model": "old", "weight": 3}, {"model": "new"}]},
        {"name": "roomy", "targets": ["short"], "fallbacks": ["tagged"]},
        {"name": "busy", "targets": ["narrow"], "fallbacks": ["short", "old"]},
        {"name": "nested", "targets": ["roomy"]},
    ]
    engines = {model["name"]: Watched() for model in models}
    keys = access(
        all={}, limited={"models": ["split"]}, metered={"limits": {"tokens_per_minute": 1200}}
    ) | {"usage_log": str(folder / "usage")}

    def make_engine(model):
        return engines[model.config.name].around(model)

    with router(*models, make_engine=make_engine, routes=routes, **keys) as running:
        client = running.with_key("all")
        client.engines, client.usage = engines, folder / "usage"
        yield client


def served_by(response):
    assert response.status_code == 200, response.read()
    return response.headers["x-callgate-model"]


@contextmanager
def narrow_is_full(server, model):
    """Hold the only slot of `narrow` with a request for `model`, and leave it free afterwards."""
    with server.stream(user("#long"), model=model) as holding:
        assert holding.status_code == 200
        yield holding
    wait_for(lambda: server.chat(user("#hello"), model="narrow", max_tokens=1).is_success)


def test_a_conversation_stays_with_its_target_as_it_grows(server):
    targets = []
    for number in range(60):
        opening = [{"role": "assistant", "content": "Welcome."}, *user(f"#hello {number}")]
        later = [
            {"role": "system", "content": f"It is now {number} o'clock."},
            *opening,
            {"role": "assistant", "content": "Hi."},
            *user("#hello"),
        ]
        [target] = {served_by(server.chat(each, model="split")) for each in (opening, later)}
        targets.append(target)
    counts = Counter(targets)
    assert counts["old"] > counts["new"] > 5


def test_a_tenant_may_use_a_routes_targets_only_through_it(server):
    limited = server.with_key("limited")
    assert [model.id for model in limited.sdk.models.list()] == ["split"]
    assert limited.chat(user("#hello"), model="split").json()["model"] == "split"
    assert limited.chat(user("#hello"), model=None).json()["model"] == "split"
    for name in ("old", "roomy"):
        assert limited.chat(user("#hello"), model=name).status_code == 404
    assert limited.http.post("/tokenize", json={"model": "split", "prompt": "a"}).is_success


def test_usage_and_metrics_name_the_route_and_the_model(server):
    response = server.with_key("limited").chat(user("#call"), model="split", tools=TOOLS)
    model = served_by(response)
    record = usage_record(server.usage, response)
    assert (record["route"], record["model"]) == ("split", model)
    labels = {"route": "split", "model": model, "tenant": "limited", "outcome": "valid"}
    wait_for(lambda: server.metric("callgate_tool_calls_total", **labels) == 1)
    assert server.metric("callgate_route_weight", route="split", model="old") == 3
    assert "x-callgate-model" not in server.chat(user("#hello"), model="old").headers


@pytest.mark.parametrize("route", ["roomy", "nested"])
def test_a_history_of_calls_carries_over_to_a_fallback_of_another_format(server, route):
    def ask(messages):
        response = server.chat(messages, model=route, tools=TOOLS)
        return served_by(response), response.json()["choices"][0]["message"]

    messages = user("Weather?")
    model, first = ask(messages)
    [call] = first["tool_calls"]
    assert (model, json.loads(call["function"]["arguments"])) == ("short", {"city": "Paris"})

    model, second = ask(
        [*messages, first, {"role": "tool", "tool_call_id": call["id"], "content": LONG}]
    )
    [call] = second["tool_calls"]
    assert (model, json.loads(call["function"]["arguments"])) == ("tagged", {"city": "Rome"})
    assert tagged("Paris") in server.engines["tagged"].prompt
    assert "<tool_call>" not in server.engines["tagged"].prompt
    labels = {"route": route, "model": "short", "reason": "context_length"}
    assert server.metric("callgate_fallbacks_total", **labels) == 1


def test_streams_of_the_other_apis_fall_back_too(server):
    with server.anthropic.messages.stream(
        model="roomy", messages=user(LONG), tools=ANTHROPIC_TOOLS, max_tokens=99
    ) as stream:
        assert stream.get_final_message().content[0].input == {"city": "Rome"}
        assert served_by(stream.response) == "tagged"
    body = {"model": "roomy", "input": LONG, "stream": True}
    assert served_by(server.http.post("/v1/responses", json=body)) == "tagged"


def test_a_full_queue_goes_to_the_first_fallback_that_can_take_the_request(server):
    labels = {"route": "busy", "reason": "queue_full"}
    before = server.metric("callgate_fallbacks_total", **labels)
    with narrow_is_full(server, model="busy") as holding:
        assert served_by(holding) == "narrow"
        assert served_by(server.chat(user("#hello"), model="busy", stream=True)) == "short"
        assert served_by(server.chat(user(LONG + "#hello"), model="busy")) == "old"
        assert server.chat(user("#hello"), model="narrow").status_code == 503
    assert server.metric("callgate_fallbacks_total", **labels) == before + 2


def test_a_prompt_counts_once_against_the_limit_however_many_models_are_tried(server):
    with narrow_is_full(server, model="narrow"):
        response = server.with_key("metered").chat(user(LONG + "#hello"), model="busy")
    assert served_by(response) == "old"


def test_a_request_that_fits_no_model_is_told_the_longest_context(server):
    error = server.chat(user(LONG * 60), model="roomy").json()["error"]
    assert error["code"] == "context_length_exceeded"
    assert "is 32768 tokens" in error["message"]


def test_a_clients_mistake_is_not_passed_on_to_a_fallback(server):
    response = server.chat(user("#hello"), model="busy", logprobs=True)
    assert (response.status_code, response.headers["x-callgate-model"]) == (400, "narrow")


def test_token_ids_never_reach_a_fallback(server):
    response = server.http.post("/v1/completions", json={"model": "roomy", "prompt": [5] * 700})
    assert response.json()["error"]["code"] == "context_length_exceeded"


class LosesItsLastReplica(Watched):
    """It gives some tokens, and is then gone for good."""

    async def generate(self, generation, emit):
        def emit_all_but_the_end(update):
            if type(update).__name__ != "Finished":
                emit(update)

        await super().generate(generation, emit_all_but_the_end)
        raise no_replica()


def test_output_that_has_gone_out_is_never_continued_by_another_model(replayed):
    spare = Watched()

    def make_engine(model):
        return (spare if model.config.name == "spare" else LosesItsLastReplica()).around(model)

    routes = [{"name": "r", "targets": ["m"], "fallbacks": ["spare"]}]
    models = [replayed, replayed | {"name": "spare"}]
    with router(*models, make_engine=make_engine, routes=routes) as server:
        *chunks, last = server.chunks(user("#hello"), model="r")
    assert (len(chunks) > 1, last["error"]["code"]) == (True, "engine_unavailable")
    assert not hasattr(spare, "generation")
