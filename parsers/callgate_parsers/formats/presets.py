"""The presets: formats under the names that vLLM's `--tool-call-parser` gives them.

A model whose template renders calls needs no preset, since its format is derived. Presets serve
the models whose template does not. They also hold the spellings that models write but templates
never show, which are added to a derived format of the same family.
"""

from dataclasses import replace
from importlib.resources import files

from callgate_parsers.bodies import Body
from callgate_parsers.bodies.gemma_call import GemmaCall
from callgate_parsers.bodies.json_call import JsonCall
from callgate_parsers.bodies.named_json import NamedJson
from callgate_parsers.bodies.python_call import PythonCall
from callgate_parsers.bodies.tag import Tag
from callgate_parsers.bodies.tagged import Tagged
from callgate_parsers.core.schema import ALL_TYPES
from callgate_parsers.formats.format import Format
from callgate_parsers.streaming.syntax import CallSyntax, Envelope, ReasoningSyntax

_JSON = JsonCall()
_JSON_WITH_PARAMETERS = JsonCall('{"name": "{name}", "parameters": {arguments}}')
_STRINGS = frozenset({"string"})


def _shipped_template(name: str) -> str:
    return (files("callgate_parsers.templates") / f"{name}.jinja").read_text(encoding="utf-8")


# Shapes that several families share.


def _array(start: str = "", end: str = "", body: Body = _JSON) -> CallSyntax:
    """Return the syntax `start[body, body]end`."""
    return CallSyntax(f"{start}[", body, f"]{end}", between=", ")


def _section(
    *, start: str, opener: str, body: Body, closer: str, end: str, gap: str = ""
) -> CallSyntax:
    """Return the syntax `start (opener body closer)+ end`, with `gap` around each call."""
    return CallSyntax(
        start=start + gap + opener,
        body=body,
        end=closer + gap + end,
        between=closer + gap + opener,
    )


def _function_tags(outer: str, value_padding: str) -> CallSyntax:
    """Return the syntax `<outer><function=f><parameter=n>3</parameter></function></outer>`."""
    parameter = Tag("\n<parameter=", f">{value_padding}", f"{value_padding}</parameter>")
    body = Tagged(">", (parameter,), python=True)
    return CallSyntax(f"<{outer}>\n<function=", body, f"\n</function>\n</{outer}>")


def _invoke_tags(outer: str, parameters: tuple[Tag, ...], namespace: str = "") -> CallSyntax:
    """Return the syntax `<outer><invoke name="f">…</invoke><invoke name="g">…</invoke></outer>`."""
    return _section(
        start=f"<{outer}>",
        opener=f'<{namespace}invoke name="',
        body=Tagged('">', parameters),
        closer=f"\n</{namespace}invoke>",
        end=f"</{outer}>",
        gap="\n",
    )


# The families that take more than a line.


def _apertus() -> Format:
    # The name is the key: `[{"f": {"n": 3}}, {"g": {}}]`.
    syntax = CallSyntax(
        start='<|tools_prefix|>[{"',
        body=NamedJson('": '),
        end="}]<|tools_suffix|>",
        between='}, {"',
    )
    return Format([syntax])


def _cohere(answer_tag: str) -> Format:
    body = JsonCall('{"tool_call_id": "{index}", "tool_name": "{name}", "parameters": {arguments}}')
    return Format(
        calls=[_array("<|START_ACTION|>", "<|END_ACTION|>", body)],
        reasoning=ReasoningSyntax("<|START_THINKING|>", "<|END_THINKING|>"),
        envelope=Envelope(f"<|START_{answer_tag}|>", f"<|END_{answer_tag}|>"),
    )


def _deepseek_json(before_name: str, infix: str, after_arguments: str) -> Format:
    syntax = _section(
        start="<｜tool▁calls▁begin｜>",
        opener=f"<｜tool▁call▁begin｜>{before_name}",
        body=NamedJson(infix),
        closer=f"{after_arguments}<｜tool▁call▁end｜>",
        end="<｜tool▁calls▁end｜>",
    )
    return Format([syntax])


def _deepseek_dsml(outer: str) -> Format:
    string_tag = Tag(
        start='\n<｜DSML｜parameter name="',
        assign='" string="true">',
        end="</｜DSML｜parameter>",
        kinds=_STRINGS,
    )
    other_tag = replace(string_tag, assign='" string="false">', kinds=ALL_TYPES - _STRINGS)
    syntax = _invoke_tags(f"｜DSML｜{outer}", (string_tag, other_tag), namespace="｜DSML｜")
    return Format([syntax])


def _functiongemma() -> Format:
    body = GemmaCall(quote="<escape>")
    return Format([CallSyntax("<start_function_call>call:", body, "<end_function_call>")])


def _gemma4() -> Format:
    return Format(
        calls=[CallSyntax("<|tool_call>call:", GemmaCall(sorts_keys=True), "<tool_call|>")],
        reasoning=ReasoningSyntax("<|channel>thought", "<channel|>"),
    )


def _gigachat() -> Format:
    starts = ("<|function_call|>", "<|message_sep|>\n\nfunction call<|role_sep|>\n")
    return Format([CallSyntax(start, _JSON, parallel=False) for start in starts])


def _glm() -> Format:
    argument = Tag("<arg_key>", "</arg_key><arg_value>", "</arg_value>")
    return Format([CallSyntax("<tool_call>", Tagged("", (argument,)), "</tool_call>")])


def _granite() -> Format:
    return Format(
        calls=[_array("<|tool_call|>"), _array("<tool_call>"), _array()],
        template=_shipped_template("granite3"),
    )


def _harmony() -> Format:
    """Return the format of gpt-oss, which has channels."""
    lead = "<|start|>assistant"
    # The parser reads a header's fields in any order. These are for grammars, which must know each
    # way in which a call can begin: what stands before the tool's name, and what then follows it.
    headers = [
        (" to=functions.", "<|channel|>commentary json"),
        ("<|channel|>commentary to=functions.", " <|constrain|>json"),
        ("<|channel|>analysis to=functions.", " <|constrain|>json"),
    ]
    calls = [
        CallSyntax(lead + before_name, NamedJson(f"{after_name}<|message|>"), parallel=False)
        for before_name, after_name in headers
    ]
    envelope = Envelope(
        answer_start=f"{lead}<|channel|>final<|message|>",
        lead=lead,
        hidden=(
            f"{lead}<|channel|>commentary<|message|>",
            f"{lead}<|channel|>final <|constrain|>{{id}}<|message|>",
            "<|end|>",
        ),
        call_stop="<|call|>",
    )
    reasoning = ReasoningSyntax(f"{lead}<|channel|>analysis<|message|>", "<|end|>")
    return Format(calls, reasoning, envelope)


def _internlm() -> Format:
    syntax = CallSyntax("<|action_start|><|plugin|>\n", _JSON_WITH_PARAMETERS, "<|action_end|>")
    return Format([syntax], template=_shipped_template("internlm2"))


def _kimi_k2() -> Format:
    syntax = _section(
        start="<|tool_calls_section_begin|>",
        opener="<|tool_call_begin|>functions.",
        body=NamedJson(":{index}<|tool_call_argument_begin|>"),
        closer="<|tool_call_end|>",
        end="<|tool_calls_section_end|>",
    )
    return Format([syntax])


# Llama writes its calls bare, after one tag, or between two.
_LLAMA_MARKERS = (("", ""), ("<|python_tag|>", ""), ("<|python_start|>", "<|python_end|>"))
_LLAMA_ENVELOPE = Envelope(hidden=("<|python_start|>", "<|python_end|>"))


def _llama_json() -> Format:
    calls = [
        CallSyntax(start, _JSON_WITH_PARAMETERS, end, between="; ") for start, end in _LLAMA_MARKERS
    ]
    return Format(calls, envelope=_LLAMA_ENVELOPE)


def _llama_pythonic() -> Format:
    calls = [_array(start, end, PythonCall()) for start, end in _LLAMA_MARKERS]
    return Format(calls, envelope=_LLAMA_ENVELOPE)


def _minicpm5() -> Format:
    plain_tag = Tag('<param name="', '">', "</param>")
    cdata_tag = Tag('<param name="', '"><![CDATA[', "]]></param>", kinds=_STRINGS)
    body = Tagged('">', (plain_tag, cdata_tag), python=True)
    return Format([CallSyntax('<function name="', body, "</function>")])


def _minimax_m2() -> Format:
    parameter = Tag('\n<parameter name="', '">', "</parameter>")
    return Format([_invoke_tags("minimax:tool_call", (parameter,))])


def _minimax_m3() -> Format:
    namespace = "]<]minimax[>["
    parameter = Tag(f"{namespace}<", ">", f"{namespace}</{{key}}>")
    syntax = _section(
        start=f"{namespace}<tool_call>",
        opener=f'{namespace}<invoke name="',
        body=Tagged('">', (parameter,), item_key="item"),
        closer=f"{namespace}</invoke>",
        end=f"{namespace}</tool_call>",
        gap="\n",
    )
    return Format([syntax], ReasoningSyntax("<mm:think>", "</mm:think>"))


def _mistral() -> Format:
    calls = [
        _array("[TOOL_CALLS]"),
        CallSyntax("[TOOL_CALLS]", NamedJson("[ARGS]")),
        CallSyntax("[TOOL_CALLS]", NamedJson("[CALL_ID]{id}[ARGS]")),
    ]
    return Format(calls, ReasoningSyntax("[THINK]", "[/THINK]", assumed=True), short_ids=True)


def _phi4_mini() -> Format:
    calls = [
        _array("functools"),
        _array("<|tool_call|>", "<|/tool_call|>"),
        CallSyntax("", _JSON, between=","),
    ]
    return Format(calls)


def _qwen3_coder() -> Format:
    return Format([_function_tags("tool_call", value_padding="\n")])


def _seed_oss() -> Format:
    return Format(
        calls=[_function_tags("seed:tool_call", value_padding="")],
        reasoning=ReasoningSyntax("<seed:think>", "</seed:think>"),
    )


def _step3() -> Format:
    parameter = Tag('\n<steptml:parameter name="', '">', "</steptml:parameter>")
    syntax = _section(
        start="<｜tool_calls_begin｜>",
        opener='<｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name="',
        body=Tagged('">', (parameter,)),
        closer="\n</steptml:invoke><｜tool_call_end｜>",
        end="<｜tool_calls_end｜>",
    )
    return Format([syntax])


# Each key lists the names that one format has, separated by spaces.
_FAMILIES = {
    "apertus": _apertus(),
    "cohere_command3": _cohere("RESPONSE"),
    "cohere_command4": _cohere("TEXT"),
    "deepseek_v3": _deepseek_json("function<｜tool▁sep｜>", "\n```json\n", "\n```"),
    "deepseek_v31": _deepseek_json("", "<｜tool▁sep｜>", ""),
    "deepseek_v32": _deepseek_dsml("function_calls"),
    "deepseek_v4": _deepseek_dsml("tool_calls"),
    "functiongemma": _functiongemma(),
    "gemma4": _gemma4(),
    "gigachat3": _gigachat(),
    "glm45 glm47 ling3": _glm(),
    "granite": _granite(),
    "granite-20b-fc": Format([CallSyntax("<function_call> ", _JSON, "\n")]),
    "hermes granite4 qwen3_json": Format([CallSyntax("<tool_call>\n", _JSON, "\n</tool_call>")]),
    "hunyuan_a13b jamba": Format([_array("<tool_calls>", "</tool_calls>")]),
    "internlm internlm2 internlm2_5": _internlm(),
    "kimi_k2": _kimi_k2(),
    "lfm2": Format([_array("<|tool_call_start|>", "<|tool_call_end|>", PythonCall())]),
    "llama3_json llama4_json": _llama_json(),
    "longcat": Format([CallSyntax("<longcat_tool_call>\n", _JSON, "\n</longcat_tool_call>")]),
    "minicpm5": _minicpm5(),
    "minimax": Format([CallSyntax("<tool_calls>\n", _JSON, "\n</tool_calls>", between="\n")]),
    "minimax_m2": _minimax_m2(),
    "minimax_m3": _minimax_m3(),
    "mistral": _mistral(),
    "olmo3": Format(
        [CallSyntax("<function_calls>", PythonCall(), "</function_calls>", between="\n")]
    ),
    "openai": _harmony(),
    "phi4_mini_json": _phi4_mini(),
    "pythonic llama4_pythonic": _llama_pythonic(),
    "qwen3_coder qwen3_xml granite_toolcall_parser mimo step3p5": _qwen3_coder(),
    "seed_oss": _seed_oss(),
    "step3": _step3(),
    "xlam": Format([_array(), _array("[TOOL_CALLS]"), _array("<tool_call>", "</tool_call>")]),
}

PRESETS = {name: format for names, format in _FAMILIES.items() for name in names.split()}

# vLLM's other names. They are accepted so that a script that has one keeps working, and the format
# is then derived from the template.
LEFT_TO_THE_TEMPLATE = (
    "auto", "beam", "deepseek_v41", "dots", "ernie45", "hf", "hy_v3", "hy_v4", "inkling",
    "k2_horizon", "kimi_k3", "muse", "muse_glimmer", "musespark", "plamo3", "poolside_v1", "ripple",
    "step5", "zaya", "zaya_xml",
)  # fmt: skip
