"""Putting tool results with the calls that they answer. No function here changes its argument."""

from collections import deque
from itertools import groupby

from msgspec.structs import replace

from callgate_router.core.request import Turn

_MISSING_RESULT = "[no result]"

_CallPlace = tuple[int, int]
"""The index of a call's turn, and the call's index in that turn."""


def _find_calls(turns: list[Turn]) -> dict[int, _CallPlace]:
    """Return the call that each result answers, by the result's index. A stray result has none.

    A result answers the first unanswered call with its id, in the last turn that had that id. If
    the ids of a run of results are all unknown, they answer the turn before them in order.
    """
    answered: dict[int, _CallPlace] = {}
    unanswered: dict[str | None, deque[_CallPlace]] = {}
    for are_results, run in groupby(range(len(turns)), lambda index: turns[index].role == "tool"):
        indexes = list(run)
        if not are_results:
            for index in indexes:
                if turns[index].calls:
                    unanswered |= _places_by_id(turns[index], index)
            continue
        for index in indexes:
            if places := unanswered.get(turns[index].call_id):
                answered[index] = places.popleft()
        if indexes[0] > 0 and answered.keys().isdisjoint(indexes):
            for index, call in zip(indexes, turns[indexes[0] - 1].calls, strict=False):
                answered[index] = unanswered[call.id].popleft()
    return answered


def _places_by_id(turn: Turn, index: int) -> dict[str | None, deque[_CallPlace]]:
    places: dict[str | None, deque[_CallPlace]] = {}
    for position, call in enumerate(turn.calls):
        places.setdefault(call.id, deque()).append((index, position))
    return places


def turns_before_misplaced_results(turns: list[Turn]) -> list[Turn]:
    """Return, for each result that is not with its call, the turn that it follows instead."""
    if _ids_match_calls(turns):
        return []
    answered = _find_calls(turns)
    found = []
    previous = 0
    for index, turn in enumerate(turns):
        if turn.role != "tool":
            previous = index
        elif index not in answered or answered[index][0] != previous:
            found.append(turns[previous])
    return found


def _ids_match_calls(turns: list[Turn]) -> bool:
    """For speed: whether each result has the id of its own call in the turn that it follows."""
    unanswered: set[str] = set()
    for turn in turns:
        if turn.role != "tool":
            unanswered = {call.id for call in turn.calls}
        elif turn.call_id in unanswered:
            unanswered.remove(turn.call_id)
        else:
            return False
    return True


def repeat_an_id(turns: list[Turn]) -> bool:
    """Whether two results have the same id, as when a client numbers calls anew in each turn."""
    ids = [turn.call_id for turn in turns if turn.role == "tool"]
    return len(set(ids)) < len(ids)


def attach_results(turns: list[Turn], add_missing: bool = False) -> list[Turn]:
    """Move each result to just after its call. One that answers no call becomes a user's turn.

    With `add_missing`, a call that has no result gets one that says so, unless its turn is last.
    """
    results = _results_by_call(turns)
    answers = set(results.values())
    attached = []
    for index, turn in enumerate(turns):
        if index in answers:
            continue
        attached.append(Turn("user", turn.content) if turn.role == "tool" else turn)
        for position, call in enumerate(turn.calls):
            if (index, position) in results:
                attached.append(replace(turns[results[index, position]], call_id=call.id))
            elif add_missing and index < len(turns) - 1:
                attached.append(Turn("tool", _MISSING_RESULT, call_id=call.id))
    return attached


def split_parallel_calls(turns: list[Turn]) -> list[Turn]:
    """Give each of a turn's several calls an assistant turn of its own, followed by its result."""
    if all(len(turn.calls) < 2 for turn in turns):
        return turns
    results = _results_by_call(turns)
    moved = set()
    split = []
    for index, turn in enumerate(turns):
        if len(turn.calls) < 2:
            if index not in moved:
                split.append(turn)
            continue
        for position, call in enumerate(turn.calls):
            split.append(replace(turn if position == 0 else Turn("assistant"), calls=(call,)))
            if (index, position) in results:
                moved.add(results[index, position])
                split.append(turns[results[index, position]])
    return split


def _results_by_call(turns: list[Turn]) -> dict[_CallPlace, int]:
    return {place: index for index, place in _find_calls(turns).items()}
