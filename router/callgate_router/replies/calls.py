"""The calls of one choice: their ids, whether each may be run, and how good they were."""

import os
import secrets
import string
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from callgate_parsers.events import CallArguments, CallEnd, CallStart, Event
from callgate_router.errors import RequestError
from callgate_router.events import CallOpened
from callgate_router.formats.schemas import Check, blaming, parameters, validator

CallOutcome = Literal["valid", "against_schema", "unknown_tool", "malformed", "truncated"]


@dataclass
class _Call:
    name: str
    pieces: list[str] = field(default_factory=list)
    well_formed: bool = False
    may_run: bool = False

    def passes(self, check: Check) -> bool:
        try:
            return check(msgspec.json.decode("".join(self.pieces)))
        except (msgspec.DecodeError, RecursionError):
            return False


class Calls:
    def __init__(
        self,
        tools: list[dict[str, Any]] | None = None,
        short_ids: bool = False,
        checks: dict[str, Check] | None = None,
        single: bool = False,
    ) -> None:
        self.done = False  # Whether the one call that was allowed has been made.
        self._tools = tools or []
        self._short_ids = short_ids
        self._checks = checks or {}
        self._single = single
        self._calls: list[_Call] = []

    @property
    def are_whole(self) -> bool:
        return bool(self._calls) and all(call.may_run for call in self._calls)

    def see(self, event: Event) -> Event:
        """The event as the client is to get it."""
        if type(event) is CallArguments and self._calls:
            self._calls[-1].pieces.append(event.text)
        elif type(event) is CallStart:
            self._calls.append(_Call(event.name))
            return CallOpened(event.index, event.name, self._new_id())
        elif type(event) is CallEnd and self._calls:
            call = self._calls[-1]
            # The parser reads more spellings than a grammar watches for, so a strict tool's arguments are checked too.
            check = self._checks.get(call.name)
            call.well_formed, call.may_run = event.complete, event.complete and (not check or call.passes(check))
            self.done = self._single
            return CallEnd(event.index, call.may_run)
        return event

    def outcomes(self, lost: list[bool], cut: bool) -> list[CallOutcome]:
        """`lost` says, for each call that gave no event, whether it was cut. `cut` says whether the choice was."""
        checks: dict[str, Check | None] = {name: self._check(name) for name in {call.name for call in self._calls}}
        outcomes: list[CallOutcome] = ["truncated" if was_cut else "malformed" for was_cut in lost]
        for call in self._calls:
            if not call.well_formed:
                outcomes.append("truncated" if cut and call is self._calls[-1] else "malformed")
            elif check := checks[call.name]:
                outcomes.append("valid" if call.passes(check) else "against_schema")
            else:
                outcomes.append("unknown_tool")
        return outcomes

    def _check(self, name: str) -> Check | None:
        tool = next((tool for tool in self._tools if tool["function"]["name"] == name), None)
        try:
            with blaming("tools"):
                return validator(parameters(tool)) if tool else None
        except RequestError:
            return lambda arguments: True  # The model is not to blame for a schema that cannot be checked.

    def _new_id(self) -> str:
        if self._short_ids:
            return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
        return f"call_{os.urandom(12).hex()}"
