"""Reshaping a conversation's turns into the roles, order and call ids that a model knows.

Both the Jinja and the Mistral prompt builders use these functions. None changes its argument.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count, groupby

from msgspec.structs import replace

from callgate_parsers.templates.conventions import named_id
from callgate_router.core.request import SYSTEM_ROLES, PastCall, Turn, count_leading_system_turns

SHORT_ID_LENGTH = 9  # Of a call's id, as Mistral's models demand.
_SHORT_ID = re.compile(f"[A-Za-z0-9]{{{SHORT_ID_LENGTH}}}")

_NewId = Callable[[PastCall, int, int], str]
"""Takes a call, its index in its turn, and how many earlier calls had the same id."""


def merge_turns(turns: list[Turn]) -> Turn:
    """Return the first turn, with the text of all of them as paragraphs."""
    return replace(turns[0], content="\n\n".join(turn.content for turn in turns if turn.content))


def merge_leading_system_turns(turns: list[Turn], knows_developer: bool) -> list[Turn]:
    """Merge neighbours of one role among the system turns that begin the conversation.

    Every developer turn becomes a system turn, unless the model knows the difference.
    """
    if not knows_developer:
        turns = [
            replace(turn, role="system") if turn.role == "developer" else turn for turn in turns
        ]
    leading = count_leading_system_turns(turns)
    runs = groupby(turns[:leading], lambda turn: turn.role)
    return [merge_turns(list(run)) for _, run in runs] + turns[leading:]


def late_system_indexes(turns: list[Turn]) -> list[int]:
    """Return the indexes of the system turns that come after the conversation has begun."""
    later_indexes = range(count_leading_system_turns(turns), len(turns))
    return [index for index in later_indexes if turns[index].role in SYSTEM_ROLES]


def sort_tool_results(turns: list[Turn]) -> list[Turn]:
    """Put tool results in the order of their calls.

    Most templates write no ids, so the model can pair results with calls only by their order.
    """
    ordered: list[Turn] = []
    for are_results, run in groupby(turns, lambda turn: turn.role == "tool"):
        calls = ordered[-1].calls if are_results and ordered else ()
        ordered += _in_order_of_calls(run, calls)
    return ordered


def _in_order_of_calls(results: Iterable[Turn], calls: tuple[PastCall, ...]) -> Iterable[Turn]:
    """Sort the results, with any that answer no call last. Calls that share an id give no order."""
    if len(calls) < 2:
        return results
    index_by_id = {call.id: index for index, call in enumerate(calls)}
    if len(index_by_id) < len(calls):
        return results
    return sorted(results, key=lambda result: index_by_id.get(result.call_id or "", len(calls)))


def split_text_from_calls(turns: list[Turn]) -> list[Turn]:
    """Give the text beside calls an assistant turn of its own, before them."""
    split = []
    for turn in turns:
        if turn.calls and turn.content:
            split += [replace(turn, calls=()), Turn("assistant", calls=turn.calls)]
        else:
            split.append(turn)
    return split


def join_system_turns_to_results(turns: list[Turn], roles: Collection[str]) -> list[Turn]:
    """Join each turn with one of these system roles to a result before it, to keep the reasoning.

    Many templates show only the reasoning since the last turn that is not part of a tool loop. So
    this changes only what follows the last user's turn, and only once there is reasoning to keep.
    """
    start = len(turns)
    while start > 0 and turns[start - 1].role != "user":
        start -= 1
    groups: list[list[Turn]] = []
    has_reasoning = False
    for turn in turns[start:]:
        if has_reasoning and turn.role in roles and groups[-1][0].role == "tool":
            groups[-1].append(turn)
        else:
            groups.append([turn])
        has_reasoning = has_reasoning or bool(turn.reasoning)
    return turns[:start] + [merge_turns(group) if group[1:] else group[0] for group in groups]


def use_short_ids(turns: list[Turn]) -> list[Turn]:
    """Make every call id nine letters and digits. An id maps to the same one in every request."""

    def new_id(call: PastCall, index: int, earlier_uses: int) -> str:
        return _short_id(f"{call.id}#{earlier_uses}" if earlier_uses else call.id)

    return _replace_ids(turns, new_id)


def use_named_ids(turns: list[Turn], restart_in_each_turn: bool) -> list[Turn]:
    """Make every call id `functions.NAME:N`, numbered as the model numbers them."""
    numbers = count()

    def new_id(call: PastCall, index: int, earlier_uses: int) -> str:
        return named_id(call.name, index if restart_in_each_turn else next(numbers))

    return _replace_ids(turns, new_id)


def _short_id(id: str) -> str:
    if _SHORT_ID.fullmatch(id):
        return id
    return hashlib.sha256(id.encode()).hexdigest()[:SHORT_ID_LENGTH]


def _replace_ids(turns: list[Turn], new_id: _NewId) -> list[Turn]:
    """Give each call a new id, and each result the new id of the call that it answers.

    Some clients reuse an id, or send none. So a result answers the first unanswered call that had
    its id. If there is none, the nth result answers the nth call.
    """
    uses = Counter[str]()
    changed = []
    # These two hold the calls of the last turn that had any, with their new ids.
    unanswered_by_old_id: dict[str, list[PastCall]] = {}
    calls_in_order: Iterator[PastCall] = iter(())
    for turn in turns:
        if turn.calls:
            unanswered_by_old_id = {}
            calls = []
            for index, call in enumerate(turn.calls):
                renamed = replace(call, id=new_id(call, index, uses[call.id]))
                calls.append(renamed)
                unanswered_by_old_id.setdefault(call.id, []).append(renamed)
                uses[call.id] += 1
            calls_in_order = iter(calls)
            turn = replace(turn, calls=tuple(calls))
        elif turn.role == "tool":
            old_id = turn.call_id or ""
            nth_call = next(calls_in_order, None)
            with_same_id = unanswered_by_old_id.get(old_id)
            answered = with_same_id.pop(0) if with_same_id else nth_call
            turn = replace(turn, call_id=answered.id if answered else _short_id(old_id))
        changed.append(turn)
    return changed
