"""From a conversation to token ids."""

from typing import Protocol

from callgate_router.ids import Ids
from callgate_router.request import Conversation


class Prompter(Protocol):
    def encode(self, conversation: Conversation, scope: str | None) -> Ids:
        """The prompt's ids, or `RequestError`. Text is remembered only within its `scope`. Safe in any thread."""
