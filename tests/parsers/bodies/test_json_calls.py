"""Calls written as JSON objects, and the text and reasoning around them, in Hermes's format."""

import json

import pytest

import callgate
from callgate import Call, CallArguments, CallEnd, CallStart, Message, Text
from tests.parsers.reading import parse
from tests.support.samples import TOOLS, hermes

HERMES = callgate.get_format("hermes")
PARIS = hermes("get_weather", city="Paris")
PARIS_CALL = Call("get_weather", '{"city": "Paris"}')


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        ('{"name": "f", "arguments": {"n": 1}}', '{"n": 1}'),
        ('{"name":"f","parameters":{"n":1}}', '{"n":1}'),
        ('{"arguments": {"name": "g"}, "name": "f"}', '{"name": "g"}'),
        ('{"name": "f"}', "{}"),
        ('{"name": "f", "arguments": null}', "{}"),
        ('{"name": "f", "arguments": ""}', "{}"),
        ('{"name": "f", "arguments": "null"}', "{}"),
        (r'{"name": "f", "arguments": "{\"n\":1}"}', '{"n":1}'),
        (
            r'{"name": "f", "arguments": "{\"s\":\"a\\nb \u00e9\ud83c\udf27\"}"}',
            r'{"s":"a\nb é\ud83c\udf27"}',
        ),
        ('{"name": "f", "parameters": {"a": 1}, "arguments": {"b": 2}}', '{"a": 1}'),
        ('{"name": "f", "params": {"n": 1}}', '{"n": 1}'),
        ('{"name": "f", "params": {"n": 1}, "arguments": {"m": 2}}', '{"m": 2}'),
        ('{"name": "f", "city": "Paris", "days": 2}', '{"city": "Paris", "days": 2}'),
        ('{"type": "function", "name": "f", "arguments": {}, "id": "7"}', "{}"),
        (
            '{"name": "f", "arguments": {"s": "</tool_call><tool_call>"}}',
            '{"s": "</tool_call><tool_call>"}',
        ),
        ('{"name": "f", "arguments": {"s": "a\n\tb"}}', r'{"s": "a\n\tb"}'),
        (
            '{"name": "f", "arguments": {"a": [[], {}, -1.5e3, true, null]}}',
            '{"a": [[], {}, -1.5e3, true, null]}',
        ),
        ('{"name": "f", "arguments": {"n": 1}', '{"n": 1}'),
    ],
)
def test_a_call_is_read(body, arguments):
    message = parse(HERMES, f"<tool_call>\n{body}\n</tool_call>")
    assert message == Message("", "", [Call("f", arguments)])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "  Hello.\n",
        "a <to",
        "if a < b: <b>x</b>",
        "Use <tool_call> to call, and </tool_call> to end.",
        "<tool_call>\nnot json\n</tool_call>",
        '<tool_call>{"arguments": {"n": 1}}</tool_call>',
        '<tool_call>{"name": 7}</tool_call>',
        '<tool_call>{"name": ""}</tool_call>',
        '<tool_call>{"na',
        "An answer about <think>tags</think>.",
    ],
)
def test_what_is_not_a_call_is_content_unchanged(text):
    assert parse(HERMES, text) == Message(text, "", [])


@pytest.mark.parametrize(
    ("text", "content"),
    [
        (f"{PARIS}\n{PARIS}\n", ""),
        (f"Let me look.\n\n{PARIS}\n{PARIS}", "Let me look."),
        (f"One {PARIS}two {PARIS}three", "One two three"),
        (f"{PARIS}<tool_call>oops</tool_call>{PARIS}", "<tool_call>oops</tool_call>"),
        (PARIS.removesuffix("</tool_call>") + PARIS.removesuffix("call>"), ""),
    ],
)
def test_text_around_calls_is_content(text, content):
    assert parse(HERMES, text) == Message(content, "", [PARIS_CALL, PARIS_CALL])


@pytest.mark.parametrize(
    "arguments",
    [
        '{"a": 1, 2}}',
        '{"a": NaN}}',
        '{"a": "never closed}}',
        "[1]}",
        '"not json"}',
        '{"a": 1.2.3}}',
    ],
)
def test_a_broken_call_is_not_complete_and_the_next_one_survives(arguments):
    broken_text = f'<tool_call>\n{{"name": "f", "arguments": {arguments}\n</tool_call>'
    broken, good = parse(HERMES, f"{broken_text}\n{PARIS}").calls
    assert (broken.name, broken.complete, good) == ("f", False, PARIS_CALL)


def test_a_cut_call_is_neither_complete_nor_content():
    for length in range(len("<tool_call>"), PARIS.index("}}") + 2):
        message = parse(HERMES, PARIS + PARIS[:length], cut=True)
        assert (message.content, message.calls[0]) == ("", PARIS_CALL)
        for call in message.calls[1:]:
            assert not call.complete
            assert PARIS_CALL.arguments.startswith(call.arguments)


def test_without_tools_there_are_no_calls():
    assert parse(HERMES, PARIS, tools=[]) == Message(PARIS, "", [])


def test_events_leave_as_soon_as_their_meaning_is_known():
    parser = HERMES.parser(TOOLS)
    assert parser.feed("Hi <tool") == [Text("Hi")]
    assert parser.feed('_call>{"name": "get_') == []
    assert parser.feed('weather", "arguments": {"city": "Pa') == [
        CallStart(0, "get_weather"),
        CallArguments(0, '{"city": "Pa'),
    ]
    assert parser.feed('ris"}}') == [CallArguments(0, 'ris"}'), CallEnd(0, True)]
    assert parser.feed("</tool_call>") + parser.finish() == []


def test_nesting_deeper_than_the_stack_is_read():
    arguments = '{"a": ' + "[" * 5000 + "]" * 5000 + "}"
    message = parse(HERMES, f'<tool_call>{{"name": "f", "arguments": {arguments}}}')
    assert message.calls == [Call("f", arguments)]


@pytest.mark.parametrize(
    ("prompt", "text", "expected"),
    [
        ("", "<think>\nhm\n</think>\n\nHi", Message("Hi", "hm", [])),
        ("", "<think>hm</think>\n\n    indented", Message("    indented", "hm", [])),
        ("assistant\n<think>\n", "hm</think>Hi", Message("Hi", "hm", [])),
        ("assistant\n<think>\n\n</think>\n\n", "Hi", Message("Hi", "", [])),
        ("", "<think>never closed", Message("", "never closed", [])),
        ("<think>", f"hm\n{PARIS}\n{PARIS}\n", Message("", "hm", [PARIS_CALL, PARIS_CALL])),
        ("<think>", f"Maybe {PARIS}, no.</think>Hi", Message("Hi", f"Maybe {PARIS}, no.", [])),
        ("<think>", f"{PARIS}</think>{PARIS}", Message("", PARIS, [PARIS_CALL])),
        (
            "<think>",
            '<tool_call>{"name": "x</think>Hi',
            Message("Hi", '<tool_call>{"name": "x', []),
        ),
    ],
)
def test_reasoning_is_told_from_the_answer_and_the_calls(prompt, text, expected):
    assert parse(HERMES, text, prompt=prompt) == expected


def test_arguments_of_a_complete_call_are_the_json_that_was_written():
    arguments = {"path": "a\\b", "text": 'say "東京" 🌧️\n', "deep": {"list": [1, 2.5, None]}}
    assert json.loads(parse(HERMES, hermes("write", **arguments)).calls[0].arguments) == arguments
