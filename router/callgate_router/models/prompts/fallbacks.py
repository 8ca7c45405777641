"""Other forms of a conversation, to try when a chat template refuses it.

Templates demand different things: that roles alternate, that there is no system turn, that every
tool has a description. Each form here meets one more such demand, and keeps all that the client
said.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from msgspec.structs import replace

from callgate_parsers.templates.conventions import Json
from callgate_router.core.request import SYSTEM_ROLES, Turn
from callgate_router.models.prompts.history import merge_turns
from callgate_router.models.prompts.image_marks import IMAGE_MARK
from callgate_router.models.prompts.results import attach_results

_EMPTY_ASSISTANT_TURN = Turn("assistant")
_BETWEEN_RESULT_AND_IMAGE = Turn("assistant", "Noted.")


class TemplateInput(NamedTuple):
    """One form of a conversation, for a template to render."""

    turns: list[Turn]
    as_user: set[int]  # The indexes of the turns to render as the user's, whatever their role.
    tools: list[Json] | None


def with_fallbacks(original: TemplateInput, shows_results: bool) -> Iterator[TemplateInput]:
    """Yield the original, and then forms with more and more changes to its turns.

    Each is followed by the same form with its tools' optional fields filled in. A form is worked
    out only when it is asked for, so a conversation that the template accepts costs nothing here.
    """
    for form in _with_changed_turns(original, shows_results):
        yield form
        # No tools become an empty list, since some templates fail on None.
        filled = form._replace(tools=[fill_in_tool(tool) for tool in form.tools or ()])
        if filled != form:
            yield filled


def _with_changed_turns(form: TemplateInput, shows_results: bool) -> Iterator[TemplateInput]:
    yield form
    changes = [_move_text_into_reasoning, _merge_as_user_turns]
    # The later changes may move turns, since `as_user` is empty from here on.
    changes += [_drop_empty_assistant_turns, _merge_user_turns]
    if shows_results:
        changes += [_attach_results, _add_missing_results]
    changes += [_merge_assistant_texts, _separate_assistant_turns]
    changes += [_make_system_turns_the_users, _begin_with_user_turn]
    for change in changes:
        changed = change(form)
        if changed != form:
            form = changed
            yield form


def fill_in_tool(tool: Json) -> Json:
    """Return the tool with an empty value for each field that it lacks.

    OpenAI requires only a name, but many templates assume descriptions and properties.
    """
    function = _with_defaults(tool["function"], description="", parameters={})
    parameters = _with_defaults(function["parameters"], type="object", properties={}, required=[])
    properties = parameters["properties"]
    if isinstance(properties, dict):
        parameters["properties"] = {
            name: _with_defaults(schema, description="") for name, schema in properties.items()
        }
    return tool | {"function": function | {"parameters": parameters}}


def _with_defaults(value: Any, **defaults: Any) -> Any:
    """Return a copy of an object with its absent and null keys set. Other values stay the same."""
    if not isinstance(value, dict):
        return value
    return value | {key: default for key, default in defaults.items() if value.get(key) is None}


def _move_text_into_reasoning(form: TemplateInput) -> TemplateInput:
    """Move the text beside calls into the reasoning, for templates with one place for both."""
    turns = []
    for turn in form.turns:
        if turn.calls and turn.content and turn.reasoning:
            turn = replace(turn, content="", reasoning=f"{turn.reasoning}\n\n{turn.content}")
        turns.append(turn)
    return form._replace(turns=turns)


def _merge_as_user_turns(form: TemplateInput) -> TemplateInput:
    """Merge each `as_user` turn with its neighbours, for templates whose roles must alternate.

    It joins a user turn or a tool result before it. Unless it joined a result, a user turn after it
    joins too. Few templates show an image in a result, so a turn with one stays apart from it.
    """
    groups: list[list[Turn]] = []
    user_turn_may_join = False
    for index, turn in enumerate(form.turns):
        is_as_user = index in form.as_user
        previous_role = groups[-1][0].role if groups else None
        joins_previous = is_as_user and previous_role in ("user", "tool")
        if is_as_user and previous_role == "tool" and IMAGE_MARK in turn.content:
            groups += [[_BETWEEN_RESULT_AND_IMAGE], [Turn("user", turn.content)]]
        elif joins_previous or (user_turn_may_join and turn.role == "user"):
            groups[-1].append(turn)
        else:
            groups.append([Turn("user", turn.content) if is_as_user else turn])
        user_turn_may_join = is_as_user and groups[-1][0].role == "user"
    return TemplateInput([merge_turns(group) for group in groups], set(), form.tools)


def _drop_empty_assistant_turns(form: TemplateInput) -> TemplateInput:
    """Drop each empty assistant turn, and merge the user turns around it."""
    turns: list[Turn] = []
    users_after_gaps = set()
    follows_gap = False
    for turn in form.turns:
        if turn == _EMPTY_ASSISTANT_TURN:
            follows_gap = True
            continue
        if follows_gap and turn.role == "user":
            users_after_gaps.add(len(turns))
        turns.append(turn)
        follows_gap = False
    return _merge_as_user_turns(TemplateInput(turns, users_after_gaps, form.tools))


def _merge_user_turns(form: TemplateInput) -> TemplateInput:
    """Merge each user turn into a user turn or a tool result before it.

    Agents send their context as a turn of its own, and reminders after a result.
    """
    indexes = {index for index, turn in enumerate(form.turns) if turn.role == "user"}
    return _merge_as_user_turns(form._replace(as_user=indexes))


def _attach_results(form: TemplateInput) -> TemplateInput:
    """Put each result with its call, for templates that refuse one anywhere else."""
    return _merge_user_turns(form._replace(turns=attach_results(form.turns)))


def _add_missing_results(form: TemplateInput) -> TemplateInput:
    """Give each call a result, for templates that refuse a user's turn right after a call."""
    return _merge_user_turns(form._replace(turns=attach_results(form.turns, add_missing=True)))


def _merge_assistant_texts(form: TemplateInput) -> TemplateInput:
    """Merge neighbouring assistant turns that have no calls."""
    turns = []
    for are_texts, run in groupby(form.turns, _is_assistant_text):
        if are_texts:
            texts = list(run)
            reasoning = "\n\n".join(turn.reasoning for turn in texts if turn.reasoning)
            turns.append(replace(merge_turns(texts), reasoning=reasoning))
        else:
            turns += run
    return form._replace(turns=turns)


def _separate_assistant_turns(form: TemplateInput) -> TemplateInput:
    """Put an empty user turn between two of the assistant's, of which one has calls.

    Merging the two would lose text, in templates that show none beside a call.
    """
    turns: list[Turn] = []
    for turn in form.turns:
        if turns and turns[-1].role == turn.role == "assistant":
            turns.append(Turn("user"))
        turns.append(turn)
    return form._replace(turns=turns)


def _is_assistant_text(turn: Turn) -> bool:
    return turn.role == "assistant" and not turn.calls


def _begin_with_user_turn(form: TemplateInput) -> TemplateInput:
    """Put an empty user turn first, for templates in which the assistant cannot begin."""
    if form.turns and form.turns[0].role == "assistant":
        return form._replace(turns=[Turn("user"), *form.turns])
    return form


def _make_system_turns_the_users(form: TemplateInput) -> TemplateInput:
    """Make system turns part of the user's text, for templates that have no system role."""
    indexes = {index for index, turn in enumerate(form.turns) if turn.role in SYSTEM_ROLES}
    return _merge_as_user_turns(form._replace(as_user=indexes))
