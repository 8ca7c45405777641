"""Other ways to put a conversation that a template failed on. Each keeps all that the client said."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from callgate_parsers.conventions import Json
from callgate_router.prompts.history import INSTRUCTING, joined
from callgate_router.request import Turn


class Wording(NamedTuple):
    turns: list[Turn]
    strangers: set[int]  # The places of the turns that go in as the user's text.
    tools: list[Json] | None


def wordings(first: Wording, may_regroup: bool) -> Iterator[Wording]:
    """The conversation as it came, and then with more and more changes, each also with its tools filled in."""
    for wording in _changed_turns(first, may_regroup):
        yield wording
        if (filled := _with_whole_tools(wording)) != wording:
            yield filled


def _changed_turns(wording: Wording, may_regroup: bool) -> Iterator[Wording]:
    yield wording
    regrouping = [_with_users_merged] if may_regroup else []
    for change in (_with_one_text_beside_calls, _with_strangers_merged, _without_silence, *regrouping, _without_system):
        if (changed := change(wording)) != wording:
            yield (wording := changed)


def _with_whole_tools(wording: Wording) -> Wording:
    """OpenAI needs only a tool's name. Many templates read the list, descriptions and properties without asking."""
    tools = []
    for tool in wording.tools or ():
        function = _filled(tool["function"], description="", parameters={})
        parameters = _filled(function["parameters"], type="object", properties={}, required=[])
        if isinstance(properties := parameters["properties"], dict):
            parameters["properties"] = {key: _filled(each, description="") for key, each in properties.items()}
        tools.append(tool | {"function": function | {"parameters": parameters}})
    return wording._replace(tools=tools)


def _filled(given: Any, **defaults: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return given | {key: default for key, default in defaults.items() if given.get(key) is None}


def _with_strangers_merged(wording: Wording) -> Wording:
    """For templates whose roles must alternate: text that was made the user's joins its neighbour."""
    runs: list[list[Turn]] = []
    open_to_user = False
    for place, turn in enumerate(wording.turns):
        strange = place in wording.strangers
        if runs and ((strange and runs[-1][0].role in ("user", "tool")) or (open_to_user and turn.role == "user")):
            runs[-1].append(turn)
        else:
            runs.append([Turn("user", turn.content) if strange else turn])
        open_to_user = strange and runs[-1][0].role == "user"
    return Wording([replace(run[0], content=joined(*run)) for run in runs], set(), wording.tools)


def _without_silence(wording: Wording) -> Wording:
    """An assistant's empty turn goes, and the user's turns around it become one."""
    turns: list[Turn] = []
    after_silence = set()
    for turn in wording.turns:
        if turn == Turn("assistant"):
            after_silence.add(len(turns))
        else:
            turns.append(turn)
    users = {place for place in after_silence if place < len(turns) and turns[place].role == "user"}
    return _with_strangers_merged(Wording(turns, users, wording.tools))


def _with_users_merged(wording: Wording) -> Wording:
    """Agents send their context as a turn of its own, and reminders after a result."""
    places = {place for place, turn in enumerate(wording.turns) if turn.role == "user"}
    return _with_strangers_merged(wording._replace(strangers=places))


def _without_system(wording: Wording) -> Wording:
    """For templates that have no system role at all."""
    places = {place for place, turn in enumerate(wording.turns) if turn.role in INSTRUCTING}
    return _with_strangers_merged(wording._replace(strangers=places))


def _with_one_text_beside_calls(wording: Wording) -> Wording:
    """For templates that have one place for reasoning and for the text beside a call."""
    turns = [
        replace(turn, content="", reasoning=f"{turn.reasoning}\n\n{turn.content}")
        if turn.calls and turn.content and turn.reasoning
        else turn
        for turn in wording.turns
    ]
    return wording._replace(turns=turns)
