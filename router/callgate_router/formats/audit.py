"""Checking a reply that lost its grammar on the way against what the grammar would have allowed."""

import msgspec

from callgate_parsers.events import Message
from callgate_parsers.grammar.rules import Rules
from callgate_router.formats.schemas import tool_rules, validator
from callgate_router.request import Answer, Conversation, Prompt


class Audit:
    def __init__(self, prompt: Prompt, answer: Answer | None) -> None:
        self.is_possible = not answer or answer.kind in ("json", "regex", "choice")
        calling = isinstance(prompt, Conversation) and prompt.tools and prompt.tool_choice != "none"
        self._conversation = prompt if calling and isinstance(prompt, Conversation) else None
        self._answer = answer

    def passes(self, message: Message, ended: bool) -> bool:
        """Unless the model `ended` the reply itself, only the calls that it finished are held to anything."""
        conversation = self._conversation
        rules = tool_rules(conversation) if conversation else {}
        for call in message.calls:
            if (call.complete or ended) and not (call.name in rules and _fits(call.arguments, rules[call.name])):
                return False
        if message.calls or not ended:
            return True
        return not (conversation and conversation.tool_choice == "required") and self._is_an_answer(message.content)

    def _is_an_answer(self, text: str) -> bool:
        match self._answer:
            case Answer("json", schema, _, strict):
                return _fits(text, Rules(schema, strict))
            case Answer("regex", pattern):
                return validator({"pattern": f"^(?:{pattern})$"})(text)  # Unlike `re`, it bounds its backtracking.
            case Answer("choice", choices):
                return text in choices
        return True


def _fits(text: str, rules: Rules) -> bool:
    schema = rules.schema(rules.root)
    try:
        return validator(schema)(msgspec.json.decode(text))
    except (msgspec.DecodeError, RecursionError):
        return False
