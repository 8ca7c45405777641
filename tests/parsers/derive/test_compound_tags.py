"""A template whose tags are each several tokens, as those of Kimi K3 are."""

import json

import pytest

import callgate
from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.templates.template import Template
from tests.parsers.grammars import Language, demand
from tests.parsers.reading import parse
from tests.support.samples import TIME, tool, user

SOURCE = """
{%- macro element(name, attributes="") -%}
    <|open|>{{ name }}{{ attributes }}<|sep|>{{ caller() }}<|close|>{{ name }}<|sep|>
{%- endmacro -%}
{%- macro turn(role) -%}
    {%- set text = caller() -%}
    {%- call element("message", ' role="%s"' % role) %}{{ text }}{% endcall %}<|end_of_msg|>
{%- endmacro -%}
{%- set kinds = {'"': "string", "[": "array", "{": "object", "t": "boolean", "f": "boolean"} -%}
{%- if tools %}{% call turn("system") %}{{ tools | tojson }}{% endcall %}{% endif -%}
{%- for m in messages %}{% call turn(m.role) -%}
    {%- if m.role != "assistant" %}{{ m.content }}{% else -%}
        {%- if thinking %}{% call element("think") %}{{ m.reasoning }}{% endcall %}{% endif -%}
        {%- call element("response") %}{{ m.content }}{% endcall -%}
        {%- if m.tool_calls %}{% call element("tools") -%}
            {%- for f in m.tool_calls | map(attribute="function") -%}
                {%- call element("call", ' tool="%s" index="%d"' % (f.name, loop.index)) -%}
                    {%- for key, value in f.arguments.items() -%}
                        {%- set kind = kinds.get((value | tojson)[0], "number") -%}
                        {%- call element("argument", ' key="%s" type="%s"' % (key, kind)) -%}
                            {{ value if value is string else value | tojson }}
                        {%- endcall -%}
                    {%- endfor -%}
                {%- endcall -%}
            {%- endfor -%}
        {%- endcall %}{% endif -%}
    {%- endif -%}
{%- endcall %}{% endfor -%}
{%- if add_generation_prompt -%}
    <|open|>message role="assistant"<|sep|><|open|>{{ "think" if thinking else "response" }}<|sep|>
{%- endif -%}
"""
STOP = "<|end_of_msg|>"
TOOLS = [tool("get_weather", city={"type": "string"}, days={"type": "integer"}), TIME]
CALLS = [("get_weather", {"city": "<b>\n007", "days": 3}), ("get_time", {})]


def test_every_trial_is_read_back():
    analysis = TemplateAnalysis(Template(SOURCE), [STOP])
    assert len(analysis.trials) == 9
    assert analysis.failures(analysis.format) == []


@pytest.mark.parametrize("thinking", [True, False])
@pytest.mark.parametrize(("content", "calls"), [("Sunny.", []), ("", CALLS), ("Wait.", CALLS)])
def test_a_reply_is_read_and_fits_the_grammar(content, calls, thinking):
    format = callgate.detect_format(SOURCE, eos_token=STOP)
    template = Template(SOURCE, {"thinking": thinking})
    reasoning = "Look it up." if thinking else ""
    tool_calls = [{"function": {"name": name, "arguments": value}} for name, value in calls]
    reply = {"role": "assistant", "content": content, "reasoning": reasoning}
    prompt = template.render(user("Weather?"))
    history = [*user("Weather?"), reply | {"tool_calls": tool_calls}]
    turn = template.render(history, add_generation_prompt=False)
    text = turn.removeprefix(prompt).removesuffix(STOP)

    message = parse(format, text, tools=TOOLS, prompt=prompt)
    read_calls = [(call.name, json.loads(call.arguments)) for call in message.calls]
    assert (message.content, message.reasoning, read_calls) == (content, reasoning, calls)
    assert text in Language(format, demand(TOOLS), prompt)
    is_only_calls = not content
    required = Language(format, demand(TOOLS, calls="required"), prompt)
    assert (text in required) == is_only_calls
