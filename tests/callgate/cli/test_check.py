import json

import pytest

from callgate.cli import main
from tests.support import shared, tokenizers
from tests.support.models import GRANITE, SMALL
from tests.support.servers import needs_vllm


@pytest.mark.parametrize(
    ("words", "status", "lines"),
    [
        (
            [GRANITE],
            0,
            [
                "CallSyntax(start='<tool_call>",
                '{"name": "get_weather"',
                "parallel calls yes",
                "reasoning no",
            ],
        ),
        (
            [GRANITE, "--tool_call_parser", "step3"],
            1,
            ["and the parser 'step3' disagree", "FAILED"],
        ),
        ([SMALL], 0, ["does not render tools"]),
        ([SMALL, "--tool-call-parser", "hermez"], 2, ["did you mean 'hermes'"]),
        (["absent.jinja"], 2, ["cannot read absent.jinja"]),
        ([pytest.__file__], 2, ["is not a chat template"]),
    ],
)
def test_a_model_is_checked(capsys, words, status, lines):
    assert main(["check", *words]) == status
    printed = " ".join("".join(capsys.readouterr()).split())
    assert [line for line in lines if line not in printed] == []


def test_mistrals_tokenizer_is_checked_like_a_template(capsys):
    assert main(["check", str(tokenizers.folder("v13"))]) == 0
    assert '[TOOL_CALLS]get_weather[ARGS]{"city": "Paris", "days": 3}' in capsys.readouterr().out


@shared.each_template()
@pytest.mark.fuzz
def test_every_real_template_passes_and_a_broken_one_is_warned_of(capsys, name):
    assert main(["check", str(shared.path(name))]) == 0
    warned = "Warning" in capsys.readouterr().out
    assert warned or name not in ("llama-3.2-pythonic", "toolace", "gemma-3-pythonic")
    assert not warned or shared.has_ambiguous_cases(name)


def test_calls_that_nothing_can_read_are_a_disagreement(tmp_path, capsys):
    (tmp_path / "chat.jinja").write_text(
        "{{ tools }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}"
        "{{ c.function.name }} {{ c.function.arguments.values() | join }}"
        "{% endfor %}</s>{% endfor %}"
    )
    assert main(["check", str(tmp_path / "chat.jinja")]) == 1
    assert "get_weather Paris3" in capsys.readouterr().out


def template(call):
    return (
        "{{ tools }}{% for m in messages %}<{{ m.role }}>{{ m.content }}"
        "{% for c in m.tool_calls or [] %}{% set f = c.function %}"
        + call
        + "{% endfor %}</s>{% endfor %}{{ '<assistant>' if add_generation_prompt }}"
    )


KEYWORDS = (
    "{% for k, v in f.arguments.items() %}"
    "{{ k }}={{ v | tojson }}{{ ', ' if not loop.last }}"
    "{% endfor %}"
)
AS_STRING = '"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson | tojson }}'


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        ("<call>{ " + AS_STRING + " }</call>", "JsonCall"),
        ('<call>{"function": { ' + AS_STRING + " } }</call>", "JsonCall"),
        ("<call>{{ f.name }}\n```python\nrun(" + KEYWORDS + ")\n```</call>", "PythonCall"),
        ("<{{ tag or 'call' }}>{{ f | tojson }}</end>", "<chosen>"),
    ],
)
def test_an_unusual_template_is_read_whole_with_the_operators_variables(
    tmp_path, capsys, call, shown
):
    (file := tmp_path / "chat.jinja").write_text(template(call))
    variables = ["--default-chat-template-kwargs", '{"tag": "chosen"}']
    assert main(["check", str(file), *variables]) == 0
    printed = capsys.readouterr().out
    assert (shown in printed, "Warning" in printed) == (True, False), printed


def test_a_tokenizers_json_is_not_taken_for_a_template(tmp_path, capsys):
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": template("{{ f }}")})
    )
    assert main(["check", str(tmp_path / "tokenizer_config.json")]) == 2
    assert "give its folder" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "status", "line"),
    [
        ({}, 0, "The configuration can be served."),
        ({"tool_call_parser": "step3"}, 1, f"The tool calls of {GRANITE} would be misread."),
        ({"model": "./nowhere"}, 2, "there is no folder ./nowhere"),
        ({"engine_args": {"max_model_length": 9}}, 2, "did you mean 'max_model_len'?"),
        ({"gpus_per_worker": 1, "replicas": 999}, 2, "the models need 999 GPUs"),
        ({"replay": '{"match": 1}'}, 2, "line 1"),
    ],
)
def test_a_configuration_is_checked_and_nothing_is_started_or_written(
    tmp_path, capsys, keys, status, line
):
    model = {"model": GRANITE, "engine": "replay", "replay": '{"match": "", "text": "Hi"}'} | keys
    (file := tmp_path / "callgate.yaml").write_text(
        json.dumps({"models": [model], "usage_log": "usage"})
    )
    assert main(["check", "--config", str(file)]) == status
    assert line in "".join(capsys.readouterr())
    assert list(tmp_path.iterdir()) == [file]


@needs_vllm
@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "status", "line"),
    [
        ({"engine_args": {"max_model_len": "128K"}}, 2, "greater than the derived max_model_len"),
        (
            {
                "engine_args": {"max_model_len": "128K"},
                "env_vars": {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1},
            },
            0,
            "be served",
        ),
        ({"tensor_parallel_size": 5}, 2, "does not divide the model's 12 attention heads"),
        ({"engine_args": {"runner": "pooling"}}, 0, "Its task is to embed"),
    ],
)
def test_vllm_judges_the_checkpoint_and_its_arguments(tmp_path, capsys, keys, status, line):
    (file := tmp_path / "callgate.yaml").write_text(
        json.dumps({"models": [{"model": SMALL, "engine": "vllm"} | keys]})
    )
    assert main(["check", "--config", str(file)]) == status
    assert line in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("fault", "conversation"),
    [
        ("{% if m.content %}{{ m.content | shout }}{% endif %}", "a question"),
        ("{% if tools %}{{ tools.first.name }}{% endif %}", "a question with tools"),
        ("{% if m.tool_calls %}{{ m.tool_calls | shout }}{% endif %}", "a tool call"),
    ],
)
def test_a_templates_own_error_is_shown_and_no_format_is_guessed(
    tmp_path, capsys, fault, conversation
):
    (tmp_path / "chat.jinja").write_text(
        "{{ tools }} Use <tool_call></tool_call>."
        "{% for m in messages %}{{ m.content }}" + fault + "</s>{% endfor %}"
    )
    assert main(["check", str(tmp_path / "chat.jinja")]) == 1
    printed = capsys.readouterr().out
    assert f"crashes on {conversation}" in printed
    assert "shout" in printed or "first" in printed
    assert "hermes" not in printed
