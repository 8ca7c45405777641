"""The key by which a conversation is known again, however an SDK has respelled it."""

import hashlib
import json
from collections.abc import Iterable
from copy import copy
from typing import Self

from msgspec import msgpack
from msgspec.structs import replace

from callgate_router.core.request import Conversation, Turn
from callgate_router.models.prompts.arguments import arguments_text
from callgate_router.models.served_model import ModelVersion


class HistoryKey:
    """A hash of all that decides a prompt's tokens. It starts with no turns."""

    def __init__(self, version: ModelVersion, conversation: Conversation, salt: str | None) -> None:
        config = version.model.config
        template = config.chat_template.text if config.chat_template else None
        of_model = (config.name, version.id, template, repr(config.default_chat_template_kwargs))
        settings = (conversation.tools, conversation.template_arguments)
        self._hash = hashlib.sha256(msgpack.encode((of_model, salt, conversation.thinking)))
        self._hash.update(json.dumps(settings, sort_keys=True).encode())

    def __bytes__(self) -> bytes:
        return self._hash.digest()

    def followed_by(self, turns: Iterable[Turn]) -> Self:
        longer = copy(self)
        longer._hash = self._hash.copy()
        for turn in turns:
            longer._hash.update(msgpack.encode(_in_one_spelling(turn)))
        return longer


def _in_one_spelling(turn: Turn) -> Turn:
    if not turn.calls:
        return turn
    calls = (replace(call, arguments=_plain_json(arguments_text(call))) for call in turn.calls)
    return replace(turn, calls=tuple(calls))


def _plain_json(text: str) -> str:
    """The same text for every spelling of a value. What is not JSON stays as it is."""
    try:
        return json.dumps(json.loads(text or "{}", parse_float=_number), sort_keys=True)
    except (ValueError, RecursionError):
        return text


def _number(text: str) -> float:
    """JavaScript writes 1.0 as 1."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value
