"""Rendering a conversation with a chat template."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.derive.efforts import find_efforts, nearest_effort
from callgate_parsers.derive.omissions import find_omissions
from callgate_parsers.derive.probes import Prober
from callgate_parsers.formats.format import Format
from callgate_parsers.templates.template import TemplateError
from callgate_router.core.errors import RequestError
from callgate_router.core.request import Conversation, Thinking
from callgate_router.models.prompts.escaping import ControlTokenEscaper
from callgate_router.models.prompts.fallbacks import TemplateInput, with_fallbacks
from callgate_router.models.prompts.messages import MessageWriter
from callgate_router.models.prompts.opening import with_opening_shown
from callgate_router.models.prompts.size import check_added_turns
from callgate_router.models.prompts.tool_forms import ToolAdapter

T = TypeVar("T")
# This is appended to a final message that the model is to continue. The prompt is cut there, which
# removes whatever the template writes to end the turn.
_CONTINUE_HERE = "callgateContinuesHere"
_MAX_ERROR_CHARACTERS = 1000


class Renderer:
    """Renders conversations with one chat template, in the first form that it accepts."""

    def __init__(
        self, analysis: TemplateAnalysis, format: Format, escaper: ControlTokenEscaper
    ) -> None:
        self._analysis = analysis
        self._template = analysis.template
        prober = Prober(analysis.template, analysis.conventions)
        self._omissions = find_omissions(prober)
        self._efforts = find_efforts(prober)
        self._tool_adapter = ToolAdapter(prober)
        self._writer = MessageWriter(analysis, self._omissions, format, escaper)
        self._escaper = escaper

    def render(self, conversation: Conversation, scope: str | None = None) -> str:
        """Return the prompt's text, in which the client's text is still escaped."""
        text = self.render_with(self._template.render, conversation, scope)
        if not conversation.continue_final_message:
            return text
        before_marker, marker, _ = text.rpartition(_CONTINUE_HERE)
        if not marker:
            message = "The chat template leaves the final message out."
            raise RequestError(message, "continue_final_message")
        return before_marker

    def render_with(
        self, render: Callable[..., T], conversation: Conversation, scope: str | None
    ) -> T:
        """Pass the conversation to `render`, which takes the arguments of `Template.render`."""
        reshaped = self.reshape(conversation, scope)
        reason = None
        for form in with_fallbacks(self._first_form(reshaped), self._analysis.shows_results):
            try:
                return self._render_form(render, form, reshaped)
            except TemplateError as error:
                reason = reason or self._escaper.unescape(str(error))[:_MAX_ERROR_CHARACTERS]
        raise RequestError(f"The chat template refused the conversation: {reason}", "messages")

    def render_first_form(self, reshaped: Conversation) -> str | None:
        """Render what `reshape` gave, with no fallback. Return None if the template refuses it."""
        try:
            return self._render_form(self._template.render, self._first_form(reshaped), reshaped)
        except TemplateError:
            return None

    def reshape(self, conversation: Conversation, scope: str | None = None) -> Conversation:
        """Return the conversation with turns and tools of which the template loses nothing."""
        if conversation.tools and not self._analysis.shows_tools:
            raise RequestError("This model's chat template does not render tools.", "tools")
        turns = self._writer.reshape(conversation.turns)
        check_added_turns(conversation.turns, turns)
        if conversation.continue_final_message:
            turns = [*turns[:-1], replace(turns[-1], content=turns[-1].content + _CONTINUE_HERE)]
        tools = self._tool_adapter.adapt(conversation.tools, scope)
        return replace(conversation, turns=turns, tools=tools)

    def _first_form(self, reshaped: Conversation) -> TemplateInput:
        return TemplateInput(
            turns=reshaped.turns,
            as_user=self._writer.unsupported_turn_indexes(reshaped.turns),
            tools=self._escaper.escape_json(reshaped.tools) or None,
        )

    def _render_form(
        self, render: Callable[..., T], form: TemplateInput, reshaped: Conversation
    ) -> T:
        variables = self._variables(reshaped)
        form = with_opening_shown(form, self._omissions)
        return render(
            messages=self._writer.messages(form.turns, form.as_user, has_tools=bool(form.tools)),
            tools=form.tools,
            add_generation_prompt=reshaped.add_generation_prompt,
            arguments=variables,
        )

    def _variables(self, conversation: Conversation) -> dict[str, Any]:
        """Return the template's variables. The client's `chat_template_kwargs` take precedence."""
        for key in conversation.template_arguments:
            if key in self._template.reserved:
                message = f"`chat_template_kwargs` cannot set `{key}`."
                raise RequestError(message, "chat_template_kwargs")
        from_client: dict[str, Any] = self._escaper.escape_json(conversation.template_arguments)
        return self._thinking_variables(conversation.thinking) | from_client

    def _thinking_variables(self, thinking: Thinking | None) -> dict[str, Any]:
        if not thinking:
            return {}
        variables: dict[str, Any] = {"enable_thinking": thinking.on, "thinking": thinking.on}
        if thinking.effort and (effort := nearest_effort(thinking.effort, self._efforts)):
            variables["reasoning_effort"] = effort
        return variables
