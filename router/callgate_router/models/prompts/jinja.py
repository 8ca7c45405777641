"""Building a prompt with the model's chat template."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.derive.efforts import find_efforts, nearest_effort
from callgate_parsers.derive.omissions import find_omissions
from callgate_parsers.derive.probes import Prober
from callgate_parsers.formats.format import Format
from callgate_parsers.templates.template import TemplateError
from callgate_router.core.errors import RequestError
from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, Thinking
from callgate_router.models.prompts.escaping import ControlTokenEscaper
from callgate_router.models.prompts.fallbacks import TemplateInput, with_fallbacks
from callgate_router.models.prompts.messages import MessageWriter
from callgate_router.models.prompts.opening import with_opening_shown
from callgate_router.models.prompts.size import check_added_turns
from callgate_router.models.prompts.tool_forms import ToolAdapter

if TYPE_CHECKING:  # It imports transformers, which `Renderer` can do without.
    from callgate_router.models.prompts.encoder import PromptEncoder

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
        if conversation.tools and not self._analysis.shows_tools:
            raise RequestError("This model's chat template does not render tools.", "tools")
        turns = self._writer.reshape(conversation.turns)
        check_added_turns(conversation.turns, turns)
        if conversation.continue_final_message:
            turns = [*turns[:-1], replace(turns[-1], content=turns[-1].content + _CONTINUE_HERE)]
        tools = self._tool_adapter.adapt(conversation.tools, scope)
        return self._render_first_accepted(render, replace(conversation, turns=turns, tools=tools))

    def _render_first_accepted(self, render: Callable[..., T], conversation: Conversation) -> T:
        """Try each form of the conversation. If all fail, report the template's first error."""
        variables = self._variables(conversation)
        original = TemplateInput(
            turns=conversation.turns,
            as_user=self._writer.unsupported_turn_indexes(conversation.turns),
            tools=[self._escaper.escape_json(tool) for tool in conversation.tools] or None,
        )
        reason = None
        for fallback in with_fallbacks(original, self._analysis.shows_results):
            form = with_opening_shown(fallback, self._omissions)
            messages = self._writer.messages(form.turns, form.as_user, has_tools=bool(form.tools))
            try:
                return render(
                    messages=messages,
                    tools=form.tools,
                    add_generation_prompt=conversation.add_generation_prompt,
                    arguments=variables,
                )
            except TemplateError as error:
                reason = reason or self._escaper.unescape(str(error))[:_MAX_ERROR_CHARACTERS]
        raise RequestError(f"The chat template refused the conversation: {reason}", "messages")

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


class JinjaPromptBuilder:
    """Builds a prompt by rendering a chat template and tokenizing the text.

    It has two renderers, since some models have one template for plain chat and another for tools.
    """

    def __init__(
        self, without_tools: Renderer, with_tools: Renderer, encoder: "PromptEncoder"
    ) -> None:
        self._without_tools = without_tools
        self._with_tools = with_tools
        self._encoder = encoder

    def encode(self, conversation: Conversation, scope: str | None, max_tokens: int) -> Ids:
        renderer = self._with_tools if conversation.tools else self._without_tools
        return self._encoder.encode(renderer.render(conversation, scope), scope, max_tokens)
