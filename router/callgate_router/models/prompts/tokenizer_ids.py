"""Building a prompt from the ids that the tokenizer's own `apply_chat_template` returns.

Some such methods encode each piece of a prompt apart, so tokenizing the finished text would give
other ids.
"""

from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.derive.probes import ANSWER, FIRST, QUESTION, Reply
from callgate_parsers.formats.format import Format
from callgate_parsers.templates.template import Json, TemplateError
from callgate_router.core.ids import Ids, pack_ids
from callgate_router.core.request import Conversation
from callgate_router.models.prompts import PromptBuilder
from callgate_router.models.prompts.escaping import ControlTokenEscaper
from callgate_router.models.prompts.renderer import Renderer
from callgate_router.models.prompts.tokenizer_template import TokenizerTemplate
from callgate_router.models.tokenizers import Tokenizer


class TokenizerIdsPromptBuilder:
    """Takes a prompt's ids straight from the method, with no cache and no escaping.

    Use it only if `should_use_tokenizer_ids`, which shows that the method needs no escaping.
    """

    def __init__(
        self, analysis: TemplateAnalysis, format: Format, text_builder: PromptBuilder
    ) -> None:
        assert isinstance(analysis.template, TokenizerTemplate)
        self._template = analysis.template
        self._renderer = Renderer(analysis, format, ControlTokenEscaper(()))
        self._text_builder = text_builder

    def encode(self, conversation: Conversation, scope: str | None, max_tokens: int) -> Ids:
        if conversation.continue_final_message:
            # The end of the prompt has to be cut off, which can be done only in its text.
            return self._text_builder.encode(conversation, scope, max_tokens)
        return pack_ids(self._renderer.render_with(self._template.encode, conversation, scope))


def should_use_tokenizer_ids(analysis: TemplateAnalysis, tokenizer: Tokenizer) -> bool:
    """Whether the method's ids differ from its text's, and it keeps a client's text as text."""
    template = analysis.template
    if not isinstance(template, TokenizerTemplate):
        return False
    spelled_tokens = "".join(
        token for token in tokenizer.control_tokens if token in analysis.sample
    )
    ordinary_probe = _probe_conversation(analysis, "")
    spelling_probe = _probe_conversation(analysis, spelled_tokens)
    try:
        ids = template.encode(*ordinary_probe)
        ids_with_spelled_tokens = template.encode(*spelling_probe)
        text = template.render(*ordinary_probe)
    except TemplateError:
        return False
    control_ids = set(tokenizer.control_tokens.values())
    controls = [id for id in ids if id in control_ids]
    keeps_text_as_text = controls == [id for id in ids_with_spelled_tokens if id in control_ids]
    return keeps_text_as_text and ids != tokenizer.encode(text)


def _probe_conversation(analysis: TemplateAnalysis, suffix: str) -> tuple[list[Json], list[Json]]:
    """Return messages and tools with `suffix` in every kind of field that a client fills."""
    conventions = analysis.conventions
    call = FIRST.having(**{f"key{suffix}": f"value{suffix}"})
    calls = [(call.id, call.name + suffix, call.arguments)]
    messages: list[Json] = [
        conventions.message("system", f"Be brief.{suffix}"),
        conventions.message("user", QUESTION + suffix),
        conventions.assistant(ANSWER + suffix, f"Hm.{suffix}", calls),
        conventions.message("tool", f"Done.{suffix}") | {"tool_call_id": call.id},
    ]
    return messages, list(Reply(calls=(call,)).tools)
