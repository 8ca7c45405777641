"""Every call, result, system message, tool and property of a request reaches the prompt."""

import re

import pytest

from callgate_router.core.errors import RequestError
from tests.support import shared, tokenizers
from tests.support.conversations import Generator
from tests.support.engines import Watched
from tests.support.rendering import conversation, render, renderer
from tests.support.samples import TOOLS, user, write_script
from tests.support.servers import router

SEEDS = range(25)
SYSTEM = {"role": "system", "content": "Be brief."}


def calling(*names, arguments="{}", **fields):
    calls = [{"id": name, "function": {"name": name, "arguments": arguments}} for name in names]
    return {"role": "assistant", "tool_calls": calls, **fields}


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def missing(generator, prompt):
    return [word for word in generator.words if word not in prompt]


@shared.each_template()
@pytest.mark.fuzz
def test_random_histories_reach_the_prompt(name):
    for seed in SEEDS:
        generator = Generator(f"{name} {seed}")
        history = generator.history(with_tools=shared.analysis(name).shows_tools and seed % 5 > 0)
        assert missing(generator, renderer(name).render(history)) == [], history


@shared.each_template()
def test_random_schemas_reach_the_prompt_unless_tools_are_refused(name):
    for seed in SEEDS:
        generator = Generator(f"{name} {seed}")
        question = generator.schemas()
        if shared.analysis(name).shows_tools:
            assert missing(generator, renderer(name).render(question)) == [], question.tools
        else:
            with pytest.raises(RequestError, match="does not render tools"):
                renderer(name).render(question)


@pytest.mark.parametrize("kind", [tokenizers.MISTRAL_V3, "v11", "v13"])
def test_random_histories_reach_the_prompt_in_mistral_mode(kind):
    model = tokenizers.load(kind)
    for seed in range(100):
        generator = Generator(seed)
        history = generator.history(with_tools=True)
        prompt = model.tokenizer.decode(list(model.encode(history)))
        assert missing(generator, prompt) == [], history


@shared.each_lost_request()
def test_a_reported_request_reaches_the_engine_whole(replayed, tmp_path, case):
    engine = Watched()
    script = write_script(tmp_path / "script.jsonl", {"": "Hi."})
    keys = replayed | {"chat_template": str(shared.path(case["template"])), "replay": script}
    with router(keys, make_engine=engine.around) as server:
        response = server.http.post(case["path"], json={"model": "m"} | case["body"])
    assert response.status_code == case["status"], response.text
    assert [text for text in case["prompt_has"] if text not in engine.prompt] == []


@shared.needs_templates
@pytest.mark.parametrize(
    ("following", "expected"),
    [
        ([result("get_time", "Noon")], "<|start|>functions.get_time to=assistant"),
        ([*user("Hurry."), result("get_time", "Noon")], "<|start|>functions.get_time to=assistant"),
        ([result("get_time", "Late"), result("dropped", "Noon")], "<|start|>user<|message|>"),
    ],
)
def test_a_result_never_gets_the_name_of_another_call(following, expected):
    messages = [*user("When?"), calling("get_weather", "get_time"), *following]
    before_result = render("gpt-oss", messages, tools=TOOLS).partition("Noon")[0]
    assert before_result[before_result.rindex("<|start|>") :].startswith(expected)


@shared.needs_templates
def test_results_whose_ids_repeat_are_all_shown():
    calls = calling("get_weather", "get_time")
    first = [calls, result("get_weather", "Qz1"), result("get_time", "Qz2")]
    messages = [*user("When?"), *first, calls, result("get_time", "Qz3")]
    assert re.findall(r"Qz\d", render("command-r7b", messages)) == ["Qz1", "Qz2", "Qz3"]


@shared.needs_templates
def test_a_history_that_the_template_shows_whole_is_not_reshaped():
    messages = [SYSTEM, *user("A"), *user("B"), result("dropped", "C")]
    messages += [{"role": "assistant", "content": text} for text in "DE"] + user("F")
    assert render("qwen2.5", messages) == shared.analysis("qwen2.5").template.render(messages)


@shared.needs_templates
def test_a_moved_system_message_stays_where_the_earlier_prompt_had_it():
    asking = [SYSTEM, *user("Hi"), {"role": "assistant", "content": "Yes?"}, *user("When?")]
    answered = [*asking, calling("get_time"), result("get_time", "Noon")]
    earlier = render("mistral-nemo", asking, tools=TOOLS)
    assert render("mistral-nemo", answered, tools=TOOLS).startswith(earlier)


@shared.each_template(renders_calls=True)
@pytest.mark.parametrize("role", ["system", "developer"])
def test_a_late_system_message_strips_no_reasoning(name, role):
    tools = TOOLS if shared.analysis(name).shows_tools else None
    loop = [*user("When?"), calling("get_time", reasoning="Qzthought"), result("get_time", "Noon")]
    before = render(name, loop, tools=tools)
    after = render(name, [*loop, {"role": role, "content": "Qzrule"}], tools=tools)
    assert ("Qzthought" in after) == ("Qzthought" in before)
    assert after.index("Qzrule") > after.index("Noon")


@pytest.mark.parametrize("thinking", ["Hm.", [{"type": "text", "text": "Hm."}]])
def test_a_thinking_part_is_the_assistants_reasoning(thinking):
    parts = [{"type": "thinking", "thinking": thinking}, {"type": "text", "text": "Yes."}]
    [turn] = conversation([{"role": "assistant", "content": parts}]).turns
    assert (turn.reasoning, turn.content) == ("Hm.", "Yes.")
    with pytest.raises(RequestError, match="Only text and images"):
        conversation(user(parts))


@shared.needs_templates
def test_splitting_calls_cannot_make_more_messages_than_a_client_may_send():
    messages = [*user("Go."), calling(*(f"tool{number}" for number in range(10_001)))]
    with pytest.raises(RequestError, match="more than 10000 messages"):
        render("llama-3.1", messages)


def test_arguments_that_are_encoded_twice_count_towards_the_limit_on_values():
    arguments = '"{\\"a\\": [' + "[]," * 300_000 + '[]]}"'
    with pytest.raises(RequestError, match="arguments have more than"):
        tokenizers.load("small").encode(conversation([calling("f", arguments=arguments)]))
