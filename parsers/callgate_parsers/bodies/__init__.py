"""The kinds of call body, one to a file. Each reads, writes and constrains its own kind."""

from collections.abc import Mapping
from typing import Any, Protocol

from callgate_parsers.cursor import Cursor, Reading
from callgate_parsers.grammar.elements import Element
from callgate_parsers.grammar.rules import Rules
from callgate_parsers.writers import CallWriter


class Body(Protocol):
    """How one call's name and arguments are written."""

    @property
    def opening(self) -> str:
        """The marker with which a body begins, or "" if it begins with the tool's name."""

    def read(self, cursor: Cursor, call: CallWriter, closers: tuple[str, ...]) -> Reading[None]:
        """Read one body into `call`, or raise `Malformed`. `closers` are the markers that can follow a body."""

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        """One body. `fields` fill the placeholders `name`, `id` and `index`."""

    def grammar(self, name: str, rules: Rules) -> Element:
        """The bodies that call this tool with arguments that keep its rules."""
