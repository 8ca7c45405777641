"""The formats that are asked for by name, in the spellings that their models write."""

import pytest

import callgate
from callgate import CallArguments
from tests.parsers.reading import parse, parse_whole
from tests.support.samples import TIME, WEATHER, tool

TYPED = tool(
    "set",
    text={"type": "string"},
    count={"anyOf": [{"type": "integer"}, {"type": "null"}]},
    size={"$ref": "#/properties/count"},
    items={"type": ["array", "null"]},
)
TOOLS = [WEATHER, TIME, TYPED]
PARIS = ("get_weather", '{"city": "Paris"}')
NOW = ("get_time", "{}")
PARIS_JSON = '{"name": "get_weather", "arguments": {"city": "Paris"}}'


def internlm(body):
    return f"<|action_start|><|plugin|>{body}<|action_end|>"


def step3(name, **values):
    parameters = "".join(
        f'<steptml:parameter name="{key}">{value}</steptml:parameter>'
        for key, value in values.items()
    )
    call = f'function<｜tool_sep｜><steptml:invoke name="{name}">{parameters}</steptml:invoke>'
    return (
        f"<｜tool_calls_begin｜><｜tool_call_begin｜>{call}<｜tool_call_end｜><｜tool_calls_end｜>"
    )


def qwen3_coder(name, **values):
    parameters = "".join(
        f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items()
    )
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("name", "text", "content", "calls"),
    [
        (
            "internlm",
            internlm('{"name": "get_weather", "parameters": {"city": "Paris"}}'),
            "",
            [PARIS],
        ),
        (
            "internlm2",
            internlm('{"arguments": {"city": "Paris"}, "name": "get_weather"}'),
            "",
            [PARIS],
        ),
        (
            "internlm2_5",
            internlm('{"name": "get_time", "parameters": null}') + internlm('{"name": "get_time"}'),
            "",
            [NOW] * 2,
        ),
        (
            "internlm",
            f"So. <|action_start|> <|plugin|>\n{PARIS_JSON}\n<|action_end|>\n",
            "So.",
            [PARIS],
        ),
        (
            "internlm",
            internlm('{"name": "set", "parameters": {"text": "<|action_end|>"}}'),
            "",
            [("set", '{"text": "<|action_end|>"}')],
        ),
        ("step3", "A" + step3("get_weather", city="Paris") + "B", "AB", [PARIS]),
        ("step3", step3("set", text="\n  if a<b: "), "", [("set", '{"text": "\\n  if a<b: "}')]),
        (
            "step3",
            step3("set", text=7, count=7, size="null"),
            "",
            [("set", '{"text": "7", "count": 7, "size": null}')],
        ),
        (
            "step3",
            step3("set", text="null", count="many"),
            "",
            [("set", '{"text": "null", "count": "many"}')],
        ),
        (
            "qwen3_coder",
            qwen3_coder("set", text="\n  a<b\n", items="[1]"),
            "",
            [("set", '{"text": "\\n  a<b\\n", "items": [1]}')],
        ),
        (
            "qwen3_coder",
            qwen3_coder("undeclared") + "\n" + qwen3_coder("get_time"),
            "",
            [("undeclared", "{}"), NOW],
        ),
        ("granite", f"<|tool_call|>[{PARIS_JSON}, {PARIS_JSON}]", "", [PARIS] * 2),
        ("granite", f"<tool_call>{PARIS_JSON}\n{PARIS_JSON}", "", [PARIS] * 2),
        ("granite", f" [{PARIS_JSON}]", "", [PARIS]),
        ("granite", f"{PARIS_JSON}{PARIS_JSON}", "", [PARIS] * 2),
        ("granite", '[{"name": "Ann"}]', '[{"name": "Ann"}]', []),
        ("mistral", f"A[TOOL_CALLS] [{PARIS_JSON}, {PARIS_JSON}]B", "AB", [PARIS] * 2),
        (
            "mistral",
            'A[TOOL_CALLS]get_weather[ARGS]{"city": "Paris"}[TOOL_CALLS]get_time{}B',
            "AB",
            [PARIS, NOW],
        ),
        ("mistral", "[TOOL_CALLS]get_time[CALL_ID]a1b2c3d4e[ARGS]{}", "", [NOW]),
        (
            "llama3_json",
            f'<|python_tag|>{PARIS_JSON}; {{"name": "get_time", "parameters": {{}}}}',
            "",
            [PARIS, NOW],
        ),
        ("pythonic", "[get_weather(city='Paris'), get_time()]", "", [PARIS, NOW]),
        ("pythonic", "[print(x=1)]", "[print(x=1)]", []),
        (
            "gemma4",
            '<|tool_call>call:set{count:3,text:<|"|>a}b<|"|>}<tool_call|>',
            "",
            [("set", '{"count": 3, "text": "a}b"}')],
        ),
        (
            "openai",
            "<|channel|>commentary to=functions.get_time <|constrain|>json<|message|>{}",
            "",
            [NOW],
        ),
    ],
)
def test_a_named_format_reads_content_and_calls(name, text, content, calls):
    message = parse(callgate.get_format(name), text, tools=TOOLS)
    assert message.content == content
    assert [(call.name, call.arguments) for call in message.calls] == calls
    assert all(call.complete for call in message.calls)


@pytest.mark.parametrize(
    "name", ["hermes", "mistral", "kimi_k2", "step3", "qwen3_coder", "pythonic", "gemma4"]
)
def test_a_long_string_streams_as_it_is_written(name):
    format = callgate.get_format(name)
    text = format.calls[0].write([("a1b2c3d4e", "set", {"text": "word " * 100 + "END"})])
    unfinished = text.partition("END")[0]
    parser = format.parser(TOOLS)
    events = [event for character in unfinished for event in parser.feed(character)]
    streamed = "".join(event.text for event in events if isinstance(event, CallArguments))
    assert streamed.count("word") == 100
    assert not parse_whole(format, unfinished, tools=TOOLS, cut=True).calls[0].complete


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(callgate.FormatError, match="did you mean 'hermes'"):
        callgate.get_format("hermez")
