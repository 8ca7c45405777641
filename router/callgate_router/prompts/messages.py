"""Turns as the messages that one template expects, with the client's text guarded."""

from typing import Any

import msgspec
from msgspec.structs import replace

from callgate_parsers.conventions import Json
from callgate_parsers.derive.study import Study
from callgate_parsers.format import Format
from callgate_parsers.markers import TAG
from callgate_router.prompts import history
from callgate_router.prompts.guard import Guard
from callgate_router.request import PastCall, Turn

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def arguments_of(call: PastCall) -> dict[str, Any]:
    try:
        return _decode_object(call.arguments)
    except (msgspec.DecodeError, RecursionError):
        return {}  # A call that was cut must not fail every later turn.


class MessageWriter:
    def __init__(self, study: Study, format: Format, guard: Guard) -> None:
        self._study = study
        self._conventions = study.conventions
        self._guard = guard
        self._short_ids = format.short_ids or study.conventions.ids == "short"
        # Where the template drops calls, they are written into the text as the model would have written them.
        self._inline = format.calls[0] if format.calls and not study.shows_calls else None
        reasoning = format.reasoning
        # Templates look for these in an assistant's text. A channel's markers also end turns, so those stay guarded.
        paired = reasoning and not format.envelope.lead
        self._reasoning_markers = TAG.findall(reasoning.start + reasoning.end) if reasoning and paired else []

    def turns(self, turns: list[Turn], may_regroup: bool) -> list[Turn]:
        """The turns with the roles, order and ids that the template knows."""
        conventions = self._conventions
        turns = history.with_results_in_order(history.with_one_opening(turns, conventions.knows_developer))
        if may_regroup and self._study.shows_one_call_only:
            turns = history.with_single_calls(turns)
        if conventions.ids.startswith("named"):
            return history.with_named_ids(turns, conventions.ids == "named_in_turn")
        return history.with_short_ids(turns) if self._short_ids else turns

    def strangers(self, turns: list[Turn]) -> set[int]:
        """The places of the turns that the template would refuse, move or drop. They become the user's text."""
        late = [] if self._conventions.system_anywhere else history.late_instructions(turns)
        shown = self._study.shows_results
        return {*late, *(() if shown else (place for place, turn in enumerate(turns) if turn.role == "tool"))}

    def messages(self, turns: list[Turn], strangers: set[int]) -> list[Json]:
        return [
            self._message(replace(turn, role="user", call_id=None, name=None) if place in strangers else turn)
            for place, turn in enumerate(turns)
        ]

    def _message(self, turn: Turn) -> Json:
        guard = self._guard
        if turn.role == "assistant":
            message = self._assistant(turn)
        else:
            message = self._conventions.message(turn.role, guard.text(turn.content))
        if turn.call_id is not None:
            message["tool_call_id"] = guard.text(turn.call_id)
        if turn.name is not None:
            message["name"] = guard.text(turn.name)
        return message

    def _assistant(self, turn: Turn) -> Json:
        guard = self._guard
        content = guard.text(turn.content, self._reasoning_markers)
        calls = [(guard.text(call.id), guard.text(call.name), guard.json(arguments_of(call))) for call in turn.calls]
        if calls and self._inline:
            content, calls = content + self._inline.write(calls), []
        return self._conventions.assistant(content, guard.text(turn.reasoning), calls)
