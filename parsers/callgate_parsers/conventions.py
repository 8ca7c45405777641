"""What a template expects of the messages that it is given. Templates differ, so this is found out by probing."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Json = dict[str, Any]
PastCalls = Sequence[tuple[str, str, Mapping[str, Any]]]
"""Calls, each as its id, name and arguments."""

THINKING_PART = "content"


@dataclass(frozen=True)
class Conventions:
    content_as_parts: bool = False
    arguments_as_text: bool = False
    null_content: bool = False  # Whether calls are rendered only beside a content of None.
    # "short" is nine letters and digits. "named" is `functions.NAME:0`, which some templates number anew in each turn.
    ids: Literal["any", "short", "named", "named_in_turn"] = "any"
    reasoning_key: str | None = None  # Where reasoning must be to get rendered. `THINKING_PART`: a part of the content.
    knows_developer: bool = False
    system_anywhere: bool = False  # Whether a system message in the middle stays there and changes nothing before it.

    def message(self, role: str, content: str) -> Json:
        return {"role": role, "content": [{"type": "text", "text": content}] if self.content_as_parts else content}

    def assistant(self, content: str = "", reasoning: str = "", calls: PastCalls = ()) -> Json:
        message = self.message("assistant", content)
        if calls:
            message["tool_calls"] = [self._call(*call) for call in calls]
            if self.null_content and not content:
                message["content"] = None
        if reasoning:
            message["reasoning"] = message["reasoning_content"] = reasoning
            if self.reasoning_key == THINKING_PART:
                text = [{"type": "text", "text": content}] if content else []
                message["content"] = [{"type": "thinking", "thinking": reasoning}, *text]
            elif self.reasoning_key:
                message[self.reasoning_key] = reasoning
        return message

    def _call(self, id: str, name: str, arguments: Mapping[str, Any]) -> Json:
        given = json.dumps(arguments, ensure_ascii=False) if self.arguments_as_text else arguments
        return {"id": id, "type": "function", "function": {"name": name, "arguments": given}}


def named_id(name: str, index: int) -> str:
    return f"functions.{name}:{index}"
