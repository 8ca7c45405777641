"""The calls of one choice: their ids, and whether each may be run."""

import os
import secrets
import string

import msgspec

from callgate_parsers.events import CallArguments, CallEnd, CallStart, Event
from callgate_router.events import CallOpened
from callgate_router.formats.schemas import Check


class Calls:
    def __init__(self, short_ids: bool = False, checks: dict[str, Check] | None = None, single: bool = False) -> None:
        self.done = False  # Whether the one call that was allowed has been made.
        self._short_ids = short_ids
        self._checks = checks or {}
        self._single = single
        self._name = ""
        self._arguments: list[str] = []
        self._complete: list[bool] = []

    @property
    def are_whole(self) -> bool:
        return bool(self._complete) and all(self._complete)

    def see(self, event: Event) -> Event:
        """The event as the client is to get it."""
        if type(event) is CallArguments:
            if self._name in self._checks:
                self._arguments.append(event.text)
        elif type(event) is CallStart:
            self._name, self._arguments = event.name, []
            return CallOpened(event.index, event.name, self._new_id())
        elif type(event) is CallEnd:
            self._complete.append(event.complete and self._fits())
            self.done = self._single
            return CallEnd(event.index, self._complete[-1])
        return event

    def _new_id(self) -> str:
        if self._short_ids:
            return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
        return f"call_{os.urandom(12).hex()}"

    def _fits(self) -> bool:
        """The parser reads more spellings than a grammar watches for, so a strict tool's arguments are checked too."""
        check = self._checks.get(self._name)
        try:
            return not check or check(msgspec.json.decode("".join(self._arguments)))
        except (msgspec.DecodeError, RecursionError):
            return False
