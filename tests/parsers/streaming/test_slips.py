"""Calls with a slip in their markup are read as they were meant, or else are not complete."""

import json
import random
from collections import Counter

import pytest

import callgate
from tests.parsers import slips
from tests.parsers.reading import parse
from tests.support import shared
from tests.support.samples import tool

TEXT = {"type": "string"}
TOOLS = [tool("save", ["path", "text"], path=TEXT, text=TEXT, mode=TEXT), tool("now")]
ARGUMENTS = {"path": "a.txt", "text": "Hello"}
SLIPS_PER_TEMPLATE = 40


def drifted_outputs():
    if not shared.INDEX:
        return [pytest.param({}, marks=shared.needs_templates)]
    lines = (shared.FOLDER.parent / "drift" / "outputs.jsonl").read_bytes().splitlines()
    return [pytest.param(case, id=case["name"]) for case in map(json.loads, lines)]


def written(format_name, *calls):
    calls = calls or [("save", ARGUMENTS)]
    syntax = callgate.get_format(format_name).calls[0]
    return syntax.write([("a1b2c3d4e", name, arguments) for name, arguments in calls])


def read(format_name, text, **options):
    """Return the content, and each call as its name with its arguments or its broken text."""
    message = parse(callgate.get_format(format_name), text, **{"tools": TOOLS} | options)
    return message.content, [
        (call.name, json.loads(call.arguments) if call.complete else call.arguments)
        for call in message.calls
    ]


def repaired_calls(format_name, text):
    parser = callgate.get_format(format_name).parser(TOOLS)
    parser.feed(text)
    parser.finish()
    return parser.repaired_calls


@pytest.mark.parametrize("case", drifted_outputs())
def test_a_slip_from_a_public_report_is_read(case):
    expected_calls = [(call["name"], call["arguments"]) for call in case["expected"]["calls"]]
    found = read(case["format"], case["text"], tools=case["tools"], prompt=case["prompt"])
    assert found == (case["expected"]["content"], expected_calls)


@pytest.mark.parametrize(
    ("format_name", "markup", "slip"),
    [
        ("qwen3_coder", "\n</parameter>", ""),
        ("qwen3_coder", "</parameter>", "</param>"),
        ("qwen3_coder", "</function>", "</function></function>"),
        ("qwen3_coder", "=save", '="save"'),
        ("qwen3_coder", "<tool_call>", ""),
        ("qwen3_coder", "<parameter=text", "<param=text"),
        ("qwen3_coder", "=text>", '=text type="string">'),
        ("minimax_m2", '"text">', '"text" string="true">'),
        ("deepseek_v32", '<｜DSML｜parameter name="text"', '<parameter name="text"'),
        ("glm45", "<arg_value>", ""),
        ("glm45", "</arg_value>", ""),
        ("hermes", ', "text"', ' "text"'),
        ("hermes", "}}", "}"),
        ("hermes", "<tool_call>", "<tool_cal>"),
        ("kimi_k2", "<|tool_call_argument_begin|>", ""),
        ("pythonic", ", text", " text"),
        ("gemma4", '<|"|>,', ","),
        ("openai", "<|message|>", ""),
    ],
)
def test_a_slip_is_repaired_and_counted(format_name, markup, slip):
    text = written(format_name)
    assert repaired_calls(format_name, text) == set()
    text = text.replace(markup, slip, 1)
    assert read(format_name, text) == ("", [("save", ARGUMENTS)])
    assert repaired_calls(format_name, text) == {0}


def test_each_spelling_that_a_format_lists_needs_no_repair():
    for syntax in callgate.get_format("mistral").calls:
        assert not repaired_calls("mistral", syntax.write([("a1b2c3d4e", "save", ARGUMENTS)]))


@pytest.mark.parametrize("format_name", ["qwen3_coder", "glm45", "hermes", "pythonic"])
@pytest.mark.parametrize("quoted", [("now", {}), ("save", ARGUMENTS)])
def test_a_call_that_is_quoted_in_a_value_is_data(format_name, quoted):
    arguments = {"text": f"Write {written(format_name, quoted)} here.", "path": "a.txt"}
    text = written(format_name, ("save", arguments))
    assert read(format_name, text) == ("", [("save", arguments)])


@pytest.mark.parametrize(
    "format_name", ["qwen3_coder", "glm47", "minimax_m2", "minimax_m3", "minicpm5", "gemma4"]
)
@pytest.mark.parametrize(
    "value",
    [
        "x = a[0]",
        "x = 1\ny = a[b[0]]",
        "a<",
        "<params>\n<a/>\n</params>",
        "<parameters>\n<parameter>x</parameter>\n</parameters>\n</functions>",
        "<parameter>x</parameter>",
    ],
)
def test_a_value_keeps_an_ending_that_looks_like_a_slip(format_name, value):
    for arguments in ({"path": "a.txt", "text": value}, {"path": value, "text": "Hello"}):
        text = written(format_name, ("save", arguments))
        assert read(format_name, text) == ("", [("save", arguments)])


@pytest.mark.parametrize(
    ("format_name", "markup", "slip"),
    [
        ("pythonic", "'Hello'", "'Hel' + 'lo'"),
        ("pythonic", "'Hello'", "'Hel' 'lo'"),
        ("pythonic", "'Hello'", "'Hel' if x else y"),
        ("pythonic", "'Hello'", "f'Hello'"),
        ("gemma4", '<|"|>Hello', '"Hello'),
        ("gemma4", '<|"|>Hello', '<|"Hello'),
        ("hermes", "Hello", r"C:\Users\tom"),
        ("minimax_m2", "Hello", 'Hello\n<invoke name="save">\n<parameter name="path">b'),
    ],
)
def test_a_slip_that_would_change_a_value_is_not_repaired(format_name, markup, slip):
    text = written(format_name)
    assert markup in text
    message = parse(callgate.get_format(format_name), text.replace(markup, slip), tools=TOOLS)
    assert not message.calls[0].complete


def test_an_example_in_a_code_block_needs_its_start_marker_to_be_a_call():
    call = written("qwen3_coder").removeprefix("<tool_call>").removesuffix("</tool_call>")
    example = f"The syntax is:\n```{call}```\nI will not run it."
    assert read("qwen3_coder", example) == (example, [])
    assert read("qwen3_coder", example + call) == (example, [("save", ARGUMENTS)])


def test_a_start_marker_that_ends_the_output_after_a_call_is_dropped():
    assert read("hermes", written("hermes") + "\n<tool_call>") == ("", [("save", ARGUMENTS)])


def test_a_recipient_needs_no_name_of_its_field():
    text = "<|channel|>commentary functions.now<|message|>{}"
    assert read("openai", text) == ("", [("now", {})])


def test_a_missing_end_does_not_swallow_the_next_call():
    text = written("qwen3_coder", ("save", ARGUMENTS), ("now", {}))
    text = text.replace("Hello\n</parameter>", "Hello")
    assert read("qwen3_coder", text) == ("", [("save", ARGUMENTS), ("now", {})])


@pytest.mark.parametrize("format_name", ["hermes", "pythonic"])
def test_a_backslash_before_the_closing_quote_is_not_taken_for_a_missing_quote(format_name):
    text = written(format_name).replace("a.txt", "E:\\")
    [call] = parse(callgate.get_format(format_name), text, tools=TOOLS).calls
    assert not call.complete


def test_what_a_limit_cut_is_never_repaired():
    text = written("qwen3_coder").partition("Hello")[0] + "Hello"
    [call] = parse(callgate.get_format("qwen3_coder"), text, tools=TOOLS, cut=True).calls
    assert not call.complete


def test_a_broken_call_keeps_its_text_as_written():
    _, [(_, text)] = read("pythonic", "[save(path='a.txt', text=open(x).read())]")
    assert "save(path='a.txt', text=open(x).read())" in text


@shared.each_template(renders_calls=True)
@pytest.mark.fuzz
def test_a_random_slip_never_gives_a_wrong_call_in_any_chunking(name):
    format = shared.analysis(name).format
    every_slip = list(slips.slips_of_template(name))
    sample = random.Random(name).sample(every_slip, min(SLIPS_PER_TEMPLATE, len(every_slip)))
    outcomes = Counter()
    for slip in sample:
        message = parse(format, slip.text, tools=slip.case["tools"], prompt=slip.case["prompt"])
        calls = [(call.name, call.arguments, call.complete) for call in message.calls]
        outcome = slips.outcome(slip, calls)
        assert outcome != slips.WRONG, slip.text
        outcomes[outcome] += 1
    assert outcomes[slips.RIGHT] >= len(sample) // 2
