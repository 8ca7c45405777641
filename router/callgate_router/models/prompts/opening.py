"""Changing how a conversation opens, where a template would leave something out."""

from msgspec.structs import replace

from callgate_parsers.derive.omissions import Beginning, Omissions
from callgate_router.core.request import Turn, count_leading_system_turns
from callgate_router.models.prompts.fallbacks import TemplateInput
from callgate_router.models.prompts.history import merge_turns


def with_opening_shown(form: TemplateInput, omissions: Omissions) -> TemplateInput:
    """Return the form, changed only if the template would leave something of it out."""
    if not form.turns:
        return form
    if omissions.opening_calls:
        form = _with_user_turn_before_calls(form, omissions)
    if omissions.tools and form.tools:
        form = _with_tools_shown(form, omissions)
    if omissions.system and count_leading_system_turns(form.turns):
        form = _with_system_text_shown(form, omissions)
    return form


def _with_user_turn_before_calls(form: TemplateInput, omissions: Omissions) -> TemplateInput:
    leading = count_leading_system_turns(form.turns)
    opens_with_calls = leading < len(form.turns) and form.turns[leading].calls
    if opens_with_calls and (leading > 0) in omissions.opening_calls:
        return _insert(form, leading, Turn("user"))
    return form


def _with_tools_shown(form: TemplateInput, omissions: Omissions) -> TemplateInput:
    """Add the empty turn with which the template writes the tools: a system's or a user's."""
    leading = count_leading_system_turns(form.turns)
    beginning = _beginning(form, leading)
    if (leading > 0, beginning) not in omissions.tools:
        return form
    if (True, beginning) not in omissions.tools:
        return _insert(form, 0, Turn("system"))
    return _insert(form, leading, Turn("user"))


def _beginning(form: TemplateInput, leading: int) -> Beginning:
    if leading == len(form.turns):
        return "nothing"
    if _role_at(form, leading) == "user":
        return "user"
    has_user = form.as_user or any(turn.role == "user" for turn in form.turns)
    return "assistant" if has_user else "assistant_and_no_user"


def _with_system_text_shown(form: TemplateInput, omissions: Omissions) -> TemplateInput:
    """Move the opening system text to the front of a user's turn.

    A template that shows it only if a user's turn is last writes it in that turn. So it goes into
    the last user's turn there, and the prompt still begins with the one before it.
    """
    has_tools = bool(form.tools)
    last_role = _role_at(form, len(form.turns) - 1)
    if (has_tools, "system" if last_role == "developer" else last_role) not in omissions.system:
        return form
    leading = count_leading_system_turns(form.turns)
    system_turns, turns = form.turns[:leading], form.turns[leading:]
    form = TemplateInput(turns, {index - leading for index in form.as_user}, form.tools)
    users = [index for index, turn in enumerate(turns) if turn.role == "user"]
    if not users:
        return _insert(form, 0, Turn("user", merge_turns(system_turns).content))
    index = users[0] if (has_tools, "user") in omissions.system else users[-1]
    turns[index] = replace(turns[index], content=merge_turns([*system_turns, turns[index]]).content)
    return form


def _role_at(form: TemplateInput, index: int) -> str:
    return "user" if index in form.as_user else form.turns[index].role


def _insert(form: TemplateInput, position: int, turn: Turn) -> TemplateInput:
    turns = [*form.turns[:position], turn, *form.turns[position:]]
    as_user = {index + 1 if index >= position else index for index in form.as_user}
    return TemplateInput(turns, as_user, form.tools)
