"""The shape in which a template expects its messages."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Json = dict[str, Any]
PastCalls = Sequence[tuple[str, str, Mapping[str, Any]]]
"""Calls, each as its id, name and arguments."""

THINKING_PART = "content"
"""The `reasoning_key` of a template that looks for a part of type "thinking" in the content."""


@dataclass(frozen=True)
class Conventions:
    """What one template expects of the messages that it is given, and a builder of such messages.

    Templates differ in this, and one that gets another shape often drops the text without an
    error. `derive/input_conventions.py` finds these values by probing.
    """

    # Whether content must be a list of parts, not a string.
    content_as_parts: bool = False
    # Whether a call's arguments must be JSON text, not a dict.
    arguments_as_text: bool = False
    # Whether calls are rendered only if the message's content is None.
    null_content: bool = False
    # The form of call ids. "short" is nine letters and digits. "named" is `functions.NAME:0`.
    # "named_in_turn" is the same, for a template that numbers calls anew in each turn.
    ids: Literal["any", "short", "named", "named_in_turn"] = "any"
    # The message's key under which reasoning gets rendered, or None if it never does.
    reasoning_key: str | None = None
    # Whether the template knows the role "developer".
    knows_developer: bool = False
    # Whether a system message in the middle stays there, and changes nothing before it.
    system_anywhere: bool = False

    def message(self, role: str, content: str) -> Json:
        """Return a message that has only text."""
        if self.content_as_parts:
            return {"role": role, "content": [{"type": "text", "text": content}]}
        return {"role": role, "content": content}

    def assistant(self, content: str = "", reasoning: str = "", calls: PastCalls = ()) -> Json:
        """Return an assistant's message, with its reasoning and calls where the template looks."""
        message = self.message("assistant", content)
        if calls:
            message["tool_calls"] = [self._call(*call) for call in calls]
            if self.null_content and not content:
                message["content"] = None
        if reasoning:
            message["reasoning"] = reasoning
            message["reasoning_content"] = reasoning
            if self.reasoning_key == THINKING_PART:
                text_parts = [{"type": "text", "text": content}] if content else []
                message["content"] = [{"type": "thinking", "thinking": reasoning}, *text_parts]
            elif self.reasoning_key:
                message[self.reasoning_key] = reasoning
        return message

    def _call(self, id: str, name: str, arguments: Mapping[str, Any]) -> Json:
        function: Json = {"name": name, "arguments": arguments}
        if self.arguments_as_text:
            function["arguments"] = json.dumps(arguments, ensure_ascii=False)
        return {"id": id, "type": "function", "function": function}


def named_id(name: str, index: int) -> str:
    """Return a call's id in the form that `Conventions.ids` calls "named"."""
    return f"functions.{name}:{index}"
