"""Changes to a conversation's turns that make it one that the model knows, whichever way it is then encoded."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, groupby, takewhile

from msgspec.structs import replace

from callgate_parsers.conventions import named_id
from callgate_router.request import PastCall, Turn

INSTRUCTING = ("system", "developer")
_SHORT_ID = re.compile("[A-Za-z0-9]{9}")


def with_one_opening(turns: list[Turn], knows_developer: bool) -> list[Turn]:
    """Leading system turns as one. A developer's turn is a system turn unless the model knows the difference."""
    if not knows_developer:
        turns = [replace(turn, role="system") if turn.role == "developer" else turn for turn in turns]
    opening = list(takewhile(lambda turn: turn.role in INSTRUCTING, turns))
    runs = (list(run) for _, run in groupby(opening, lambda turn: turn.role))
    return [replace(run[0], content=joined(*run)) for run in runs] + turns[len(opening) :]


def late_instructions(turns: list[Turn]) -> list[int]:
    """The places of the system turns that come after the conversation has begun."""
    begun = next((place for place, turn in enumerate(turns) if turn.role not in INSTRUCTING), len(turns))
    return [place for place in range(begun, len(turns)) if turns[place].role in INSTRUCTING]


def joined(*turns: Turn) -> str:
    return "\n\n".join(turn.content for turn in turns if turn.content)


def with_results_in_order(turns: list[Turn]) -> list[Turn]:
    """That of their calls. Most templates write no ids, so the model can pair them only by their order."""
    ordered: list[Turn] = []
    for are_results, run in groupby(turns, lambda turn: turn.role == "tool"):
        calls = ordered[-1].calls if are_results and ordered else ()
        places = {call.id: place for place, call in enumerate(calls)}
        if 1 < len(places) == len(calls):
            ordered += sorted(run, key=lambda result: places.get(result.call_id or "", len(places)))
        else:
            ordered += run
    return ordered


def with_single_calls(turns: list[Turn]) -> list[Turn]:
    """Each of a turn's calls in a turn of its own, followed by its result."""
    single: list[Turn] = []
    waiting: list[PastCall] = []
    for turn in turns:
        if turn.role != "tool":
            single += [Turn("assistant", calls=(call,)) for call in reversed(waiting)]
            waiting = list(turn.calls[:0:-1])
            single.append(replace(turn, calls=turn.calls[:1]))
            continue
        if waiting and single[-1].role == "tool":
            single.append(Turn("assistant", calls=(waiting.pop(),)))
        single.append(turn)
    return single + [Turn("assistant", calls=(call,)) for call in reversed(waiting)]


def with_short_ids(turns: list[Turn]) -> list[Turn]:
    """Nine letters and digits. An id maps to the same one on every turn."""
    return _with_ids(turns, lambda call, index, repeat: _short(f"{call.id}#{repeat}" if repeat else call.id))


def with_named_ids(turns: list[Turn], anew_in_each_turn: bool) -> list[Turn]:
    """`functions.NAME:N`, as the model numbers them."""
    numbers = count()
    return _with_ids(
        turns, lambda call, index, repeat: named_id(call.name, index if anew_in_each_turn else next(numbers))
    )


def _short(id: str) -> str:
    return id if _SHORT_ID.fullmatch(id) else hashlib.sha256(id.encode()).hexdigest()[:9]


def _with_ids(turns: list[Turn], new_id: Callable[[PastCall, int, int], str]) -> list[Turn]:
    """Some clients use an id again, or none. A result answers the first open call with its id, or else the first."""
    seen = Counter[str]()
    changed = []
    waiting: dict[str, list[PastCall]] = {}
    for turn in turns:
        if turn.calls:
            waiting = {}
            calls = []
            for index, call in enumerate(turn.calls):
                calls.append(replace(call, id=new_id(call, index, seen[call.id])))
                waiting.setdefault(call.id, []).append(calls[-1])
                seen[call.id] += 1
            in_order: Iterator[PastCall] = iter(calls)
            turn = replace(turn, calls=tuple(calls))
        elif turn.role == "tool":
            first = next(in_order, None) if waiting else None
            same = waiting.get(turn.call_id or "")
            answered = same.pop(0) if same else first
            turn = replace(turn, call_id=answered.id if answered else _short(turn.call_id or ""))
        changed.append(turn)
    return changed
