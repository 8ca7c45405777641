"""What a request demands of the reply, as a grammar for the engine."""

import re
from typing import Any

import msgspec

from callgate_parsers.format import Format
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.reply import Demand, reply_grammar
from callgate_parsers.grammar.rules import Rules, SchemaError
from callgate_router.engine import Grammar
from callgate_router.errors import RequestError
from callgate_router.formats.schemas import blaming, is_strict, tool_rules, validator
from callgate_router.request import Answer, Conversation

MAX_GRAMMAR_BYTES = 4 * 2**20


def answer_grammar(answer: Answer | None) -> Grammar | None:
    """For a plain completion."""
    if not answer:
        return None
    return _grammar(_element(answer), answer.param)


def chat_grammar(
    conversation: Conversation, answer: Answer | None, format: Format, enforceable: Format | None, prompt: str
) -> Grammar | None:
    """`enforceable` is the description of `format`, if there is one. `prompt` may be just the prompt's tail."""
    choice = conversation.tool_choice if conversation.tools else "none"
    strict = choice != "none" and any(is_strict(tool) for tool in conversation.tools)
    if not (answer or strict or choice == "required" or conversation.allowed_tools):
        if conversation.tools and choice == "none" and enforceable:  # The model sees the tools, and would call them.
            return _grammar(reply_grammar(enforceable, Demand({}, "none"), prompt), "tool_choice")
        return None
    param = answer.param if answer and choice != "required" else "tools" if strict else "tool_choice"
    if choice != "none" and not enforceable:
        message = f"`{param}` cannot be enforced: this model's parser is code, from which no grammar can be built."
        raise RequestError(message, param, code="unsupported_parameter")
    if answer and answer.kind == "structural_tag" and choice != "required":
        return answer_grammar(answer)  # It describes the whole reply itself.
    tools = tool_rules(conversation) if choice != "none" else {}
    demand = Demand(tools, choice, conversation.parallel_calls, _element(answer) if answer else None)
    with blaming("tools"):
        return _grammar(reply_grammar(enforceable or format, demand, prompt), param)


def _element(answer: Answer) -> elements.Element:
    with blaming(answer.param):
        match answer.kind:
            case "json":
                validator(answer.value)
                rules = Rules(answer.value, answer.strict)
                rules.branches(rules.root)
                return rules.json(rules.root)
            case "regex":
                re.compile(answer.value)
                return elements.regex(answer.value)
            case "choice":
                return elements.either(*answer.value)
            case "grammar":
                return {"type": "grammar", "grammar": answer.value}
            case "structural_tag":
                return _structural_tag(answer.value)


def _structural_tag(tag: dict[str, Any]) -> elements.Element:
    if isinstance(tag.get("format"), dict):
        return dict(tag["format"])
    try:
        tags = [
            {"type": "tag", "begin": each["begin"], "content": elements.json_value(each["schema"]), "end": each["end"]}
            for each in tag["structures"]
        ]
        return {"type": "triggered_tags", "triggers": tag["triggers"], "tags": tags}
    except (KeyError, TypeError):
        raise SchemaError(
            "it needs a `format`, or `triggers` and `structures` with `begin`, `schema` and `end`"
        ) from None


def _grammar(element: elements.Element, param: str) -> Grammar:
    tag = msgspec.json.encode({"type": "structural_tag", "format": element})
    if len(tag) > MAX_GRAMMAR_BYTES:
        raise RequestError(f"The grammar for `{param}` would be larger than {MAX_GRAMMAR_BYTES} bytes.", param)
    return Grammar(tag.decode(), param)
