"""Formats by the names that vLLM gives them.

A template that renders calls needs none of these. They are for models whose template does not, and they hold the
spellings that models write but templates never show.
"""

from dataclasses import replace
from importlib.resources import files

from callgate_parsers.bodies.gemma_call import GemmaCall
from callgate_parsers.bodies.json_call import JsonCall
from callgate_parsers.bodies.named_json import NamedJson
from callgate_parsers.bodies.python_call import PythonCall
from callgate_parsers.bodies.tag import Tag
from callgate_parsers.bodies.tagged import Tagged
from callgate_parsers.format import Format
from callgate_parsers.syntax import CallSyntax, Envelope, ReasoningSyntax
from callgate_parsers.values.schema import ANY_KIND

_JSON = JsonCall()
_PARAMETERS = JsonCall('{"name": "{name}", "parameters": {arguments}}')


def _template(name: str) -> str:
    return (files(__package__) / "templates" / f"{name}.jinja").read_text(encoding="utf-8")


def _array(start: str = "", end: str = "", body: JsonCall | PythonCall = _JSON) -> CallSyntax:
    return CallSyntax(f"{start}[", body, f"]{end}", ", ")


def _section(start: str, opener: str, body: Tagged | NamedJson, closer: str, end: str, gap: str = "") -> CallSyntax:
    """Calls that each have markers of their own, inside one pair for all of them."""
    return CallSyntax(start + gap + opener, body, closer + gap + end, closer + gap + opener)


def _functions(tag: str, newline: str) -> CallSyntax:
    body = Tagged(">", (Tag("\n<parameter=", f">{newline}", f"{newline}</parameter>"),), python=True)
    return CallSyntax(f"<{tag}>\n<function=", body, f"\n</function>\n</{tag}>")


def _invokes(start: str, end: str, prefix: str, *tags: Tag) -> CallSyntax:
    body = Tagged('">', tags or (Tag(f'\n<{prefix}parameter name="', '">', f"</{prefix}parameter>"),))
    return _section(start, f'<{prefix}invoke name="', body, f"\n</{prefix}invoke>", end, "\n")


def _dsml(tag: str) -> CallSyntax:
    string = Tag('\n<｜DSML｜parameter name="', '" string="true">', "</｜DSML｜parameter>", frozenset({"string"}))
    other = replace(string, assign='" string="false">', kinds=ANY_KIND - {"string"})
    return _invokes(f"<｜DSML｜{tag}>", f"</｜DSML｜{tag}>", "｜DSML｜", string, other)


def _deepseek(opener: str, infix: str, closer: str) -> CallSyntax:
    opener, closer = f"<｜tool▁call▁begin｜>{opener}", f"{closer}<｜tool▁call▁end｜>"
    return _section("<｜tool▁calls▁begin｜>", opener, NamedJson(infix), closer, "<｜tool▁calls▁end｜>")


def _cohere(answer: str) -> Format:
    body = JsonCall('{"tool_call_id": "{index}", "tool_name": "{name}", "parameters": {arguments}}')
    reasoning = ReasoningSyntax("<|START_THINKING|>", "<|END_THINKING|>")
    envelope = Envelope(f"<|START_{answer}|>", f"<|END_{answer}|>")
    return Format([_array("<|START_ACTION|>", "<|END_ACTION|>", body)], reasoning, envelope)


def _harmony() -> Format:
    lead = "<|start|>assistant"
    kinds = ("commentary json", "commentary <|constrain|>json", "commentary")
    calls = [(" to=functions.", f"<|channel|>{kind}") for kind in kinds]
    calls += [("<|channel|>commentary to=functions.", kind) for kind in (" <|constrain|>json", " json", "")]
    calls += [("<|channel|>analysis to=functions.", kind) for kind in (" <|constrain|>json", " code")]
    hidden = (f"{lead}<|channel|>commentary<|message|>", f"{lead}<|channel|>final <|constrain|>{{id}}<|message|>")
    return Format(
        [CallSyntax(lead + start, NamedJson(f"{infix}<|message|>"), parallel=False) for start, infix in calls],
        ReasoningSyntax(f"{lead}<|channel|>analysis<|message|>", "<|end|>"),
        Envelope(f"{lead}<|channel|>final<|message|>", "", lead, (*hidden, "<|end|>"), "<|call|>"),
    )


def _minimax_m3() -> Format:
    space = "]<]minimax[>["
    body = Tagged('">', (Tag(f"{space}<", ">", f"{space}</{{key}}>"),), item_key="item")
    calls = _section(
        f"{space}<tool_call>", f'{space}<invoke name="', body, f"{space}</invoke>", f"{space}</tool_call>", "\n"
    )
    return Format([calls], ReasoningSyntax("<mm:think>", "</mm:think>"))


_STEP3 = Tagged('">', (Tag('\n<steptml:parameter name="', '">', "</steptml:parameter>"),))
_MINICPM = Tag('<param name="', '">', "</param>")
_CDATA = Tag('<param name="', '"><![CDATA[', "]]></param>", frozenset({"string"}))
_GLM = Tagged("", (Tag("<arg_key>", "</arg_key><arg_value>", "</arg_value>"),))
_MISTRAL_INFIXES = ("[ARGS]", "[CALL_ID]{id}[ARGS]")
_LLAMA_TAGS = (("", ""), ("<|python_tag|>", ""), ("<|python_start|>", "<|python_end|>"))
_LLAMA_FRAMING = Envelope(hidden=("<|python_start|>", "<|python_end|>"))

_FAMILIES = {
    "apertus": Format([CallSyntax('<|tools_prefix|>[{"', NamedJson('": '), "}]<|tools_suffix|>", '}, {"')]),
    "cohere_command3": _cohere("RESPONSE"),
    "cohere_command4": _cohere("TEXT"),
    "deepseek_v3": Format([_deepseek("function<｜tool▁sep｜>", "\n```json\n", "\n```")]),
    "deepseek_v31": Format([_deepseek("", "<｜tool▁sep｜>", "")]),
    "deepseek_v32": Format([_dsml("function_calls")]),
    "deepseek_v4": Format([_dsml("tool_calls")]),
    "functiongemma": Format([CallSyntax("<start_function_call>call:", GemmaCall("<escape>"), "<end_function_call>")]),
    "gemma4": Format(
        [CallSyntax("<|tool_call>call:", GemmaCall(sorts_keys=True), "<tool_call|>")],
        ReasoningSyntax("<|channel>thought", "<channel|>"),
    ),
    "gigachat3": Format([
        CallSyntax(start, _JSON, parallel=False)
        for start in ("<|function_call|>", "<|message_sep|>\n\nfunction call<|role_sep|>\n")
    ]),
    "glm45 glm47 ling3": Format([CallSyntax("<tool_call>", _GLM, "</tool_call>")]),
    "granite": Format([_array("<|tool_call|>"), _array("<tool_call>"), _array()], template=_template("granite3")),
    "granite-20b-fc": Format([CallSyntax("<function_call> ", _JSON, "\n")]),
    "hermes granite4 qwen3_json": Format([CallSyntax("<tool_call>\n", _JSON, "\n</tool_call>")]),
    "hunyuan_a13b jamba": Format([_array("<tool_calls>", "</tool_calls>")]),
    "internlm internlm2 internlm2_5": Format(
        [CallSyntax("<|action_start|><|plugin|>\n", _PARAMETERS, "<|action_end|>")], template=_template("internlm2")
    ),
    "kimi_k2": Format([_section(
        "<|tool_calls_section_begin|>", "<|tool_call_begin|>functions.",
        NamedJson(":{index}<|tool_call_argument_begin|>"), "<|tool_call_end|>", "<|tool_calls_section_end|>",
    )]),
    "lfm2": Format([_array("<|tool_call_start|>", "<|tool_call_end|>", PythonCall())]),
    "llama3_json llama4_json": Format(
        [CallSyntax(start, _PARAMETERS, end, "; ") for start, end in _LLAMA_TAGS], envelope=_LLAMA_FRAMING
    ),
    "longcat": Format([CallSyntax("<longcat_tool_call>\n", _JSON, "\n</longcat_tool_call>")]),
    "minicpm5": Format([CallSyntax('<function name="', Tagged('">', (_MINICPM, _CDATA), python=True), "</function>")]),
    "minimax": Format([CallSyntax("<tool_calls>\n", _JSON, "\n</tool_calls>", "\n")]),
    "minimax_m2": Format([_invokes("<minimax:tool_call>", "</minimax:tool_call>", "")]),
    "minimax_m3": _minimax_m3(),
    "mistral": Format(
        [_array("[TOOL_CALLS]"), *(CallSyntax("[TOOL_CALLS]", NamedJson(infix)) for infix in _MISTRAL_INFIXES)],
        ReasoningSyntax("[THINK]", "[/THINK]", assumed=True),
        short_ids=True,
    ),
    "olmo3": Format([CallSyntax("<function_calls>", PythonCall(), "</function_calls>", "\n")]),
    "openai": _harmony(),
    "phi4_mini_json": Format(
        [_array("functools"), _array("<|tool_call|>", "<|/tool_call|>"), CallSyntax("", _JSON, "", ",")]
    ),
    "pythonic llama4_pythonic": Format([_array(*tags, PythonCall()) for tags in _LLAMA_TAGS], envelope=_LLAMA_FRAMING),
    "qwen3_coder qwen3_xml granite_toolcall_parser mimo step3p5": Format([_functions("tool_call", "\n")]),
    "seed_oss": Format([_functions("seed:tool_call", "")], ReasoningSyntax("<seed:think>", "</seed:think>")),
    "step3": Format([_section(
        "<｜tool_calls_begin｜>", '<｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name="', _STEP3,
        "\n</steptml:invoke><｜tool_call_end｜>", "<｜tool_calls_end｜>",
    )]),
    "xlam": Format([_array(), _array("[TOOL_CALLS]"), _array("<tool_call>", "</tool_call>")]),
}  # fmt: skip

PRESETS = {name: format for names, format in _FAMILIES.items() for name in names.split()}

# vLLM's other names. A script that has one keeps working, with the format that the template shows.
LEFT_TO_THE_TEMPLATE = (
    "auto", "beam", "deepseek_v41", "dots", "ernie45", "hf", "hy_v3", "hy_v4", "inkling", "k2_horizon", "kimi_k3",
    "muse", "muse_glimmer", "musespark", "plamo3", "poolside_v1", "ripple", "step5", "zaya", "zaya_xml",
)  # fmt: skip
