"""Writing turns as the messages that one chat template expects, with the client's text escaped."""

import json
from functools import cached_property

from msgspec.structs import replace

from callgate_parsers.core.markers import TAG
from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.derive.images import find_image_part
from callgate_parsers.derive.omissions import Omissions
from callgate_parsers.derive.probes import Prober
from callgate_parsers.formats.format import Format
from callgate_parsers.templates.conventions import Json, PastCalls
from callgate_router.core.request import SYSTEM_ROLES, Turn
from callgate_router.models.prompts import history, results
from callgate_router.models.prompts.arguments import decode_arguments
from callgate_router.models.prompts.escaping import ControlTokenEscaper
from callgate_router.models.prompts.image_marks import (
    IMAGE_MARK,
    escape_but_placeholders,
    split_at_images,
)


class MessageWriter:
    """Turns a conversation into messages, following what probing found out about the template."""

    def __init__(
        self,
        analysis: TemplateAnalysis,
        omissions: Omissions,
        format: Format,
        escaper: ControlTokenEscaper,
    ) -> None:
        self._analysis = analysis
        self._conventions = analysis.conventions
        self._escaper = escaper
        self._short_ids = format.short_ids or analysis.conventions.ids == "short"
        self._omissions = omissions
        self._call_syntax = format.calls[0] if format.calls else None
        self._allowed_in_assistant_text = _reasoning_markers(format)
        self._system_roles_that_hide_reasoning = [
            role
            for role in SYSTEM_ROLES
            if (role if self._conventions.system_anywhere else "user")
            in omissions.roles_that_hide_reasoning
        ]

    def reshape(self, turns: list[Turn]) -> list[Turn]:
        """Return the turns with the roles, order and call ids that the template knows."""
        conventions = self._conventions
        turns = history.merge_leading_system_turns(turns, conventions.knows_developer)
        turns = history.sort_tool_results(turns)
        if self._analysis.shows_one_call_only:
            turns = results.split_parallel_calls(turns)
        if self._omissions.calls_beside_text:
            turns = history.split_text_from_calls(turns)
        if self._would_lose_a_result(turns):
            turns = results.attach_results(turns)
        if self._omissions.result_with_repeated_id and results.repeat_an_id(turns):
            turns = history.use_short_ids(results.attach_results(turns))
        if roles := self._system_roles_that_hide_reasoning:
            turns = history.join_system_turns_to_results(turns, roles)
        if conventions.ids.startswith("named"):
            restart = conventions.ids == "named_in_turn"
            return history.use_named_ids(turns, restart_in_each_turn=restart)
        return history.use_short_ids(turns) if self._short_ids else turns

    def _would_lose_a_result(self, turns: list[Turn]) -> bool:
        after_calls = self._omissions.stray_result_after_calls
        after_text = self._omissions.stray_result_after_text
        if not (self._analysis.shows_results and (after_calls or after_text)):
            return False
        before_results = results.turns_before_misplaced_results(turns)
        return any(after_calls if turn.calls else after_text for turn in before_results)

    def unsupported_turn_indexes(self, turns: list[Turn]) -> set[int]:
        """Return the indexes of the turns that the template would refuse, move or drop."""
        indexes: set[int] = set()
        if not self._conventions.system_anywhere:
            indexes.update(history.late_system_indexes(turns))
        if not self._analysis.shows_results:
            indexes.update(index for index, turn in enumerate(turns) if turn.role == "tool")
        return indexes

    def messages(self, turns: list[Turn], as_user: set[int], has_tools: bool) -> list[Json]:
        """Return a message for each turn. Those at the indexes in `as_user` get the user's role."""
        shows_calls = self._analysis.shows_calls and (
            has_tools or not self._omissions.calls_without_tools
        )
        messages = []
        for index, turn in enumerate(turns):
            if index in as_user:
                turn = replace(turn, role="user", call_id=None, name=None)
            messages.append(self._message(turn, shows_calls))
        return messages

    def _message(self, turn: Turn, shows_calls: bool) -> Json:
        escaper = self._escaper
        if turn.role == "assistant":
            message = self._assistant_message(turn, shows_calls)
        elif IMAGE_MARK in turn.content:
            parts = split_at_images(turn.content, self._text_part, self._image_part)
            message = {"role": turn.role, "content": parts}
        else:
            content = escape_but_placeholders(turn.content, escaper.escape)
            message = self._conventions.message(turn.role, content)
        if turn.call_id is not None:
            message["tool_call_id"] = escaper.escape(turn.call_id)
        if turn.name is not None:
            message["name"] = escaper.escape(turn.name)
        return message

    def _text_part(self, text: str) -> Json:
        return {"type": "text", "text": self._escaper.escape(text)}

    @cached_property
    def _image_part(self) -> Json:
        return find_image_part(Prober(self._analysis.template, self._conventions))

    def _assistant_message(self, turn: Turn, shows_calls: bool) -> Json:
        escaper = self._escaper
        content = escaper.escape(turn.content, self._allowed_in_assistant_text)
        calls = []
        for call in turn.calls:
            arguments = escaper.escape_json(decode_arguments(call))
            calls.append((escaper.escape(call.id), escaper.escape(call.name), arguments))
        if calls and not shows_calls:
            content += self._calls_as_text(calls)
            calls = []
        return self._conventions.assistant(content, escaper.escape(turn.reasoning), calls)

    def _calls_as_text(self, calls: PastCalls) -> str:
        """Return the calls as the model would have written them, or as JSON if it writes none."""
        if self._call_syntax:
            return self._call_syntax.write(calls)
        objects = [{"name": name, "arguments": arguments} for _, name, arguments in calls]
        return json.dumps(objects, ensure_ascii=False)


def _reasoning_markers(format: Format) -> list[str]:
    """Return the markers, such as `</think>`, that templates look for in an assistant's text.

    A format with channels, as gpt-oss has, gives none: its markers also end turns.
    """
    if not format.reasoning or format.envelope.lead:
        return []
    return TAG.findall(format.reasoning.start + format.reasoning.end)
