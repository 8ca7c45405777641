"""Building a prompt with the model's chat template."""

from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation
from callgate_router.core.sized_cache import SizedCache
from callgate_router.models.prompts.growing import Encoder, GrowingPrompts, LatestPrompt
from callgate_router.models.prompts.renderer import Renderer


class JinjaPromptBuilder:
    """Builds a prompt by rendering a chat template and tokenizing the text.

    It has two renderers, since some models have one template for plain chat and another for tools.
    """

    def __init__(
        self,
        without_tools: Renderer,
        with_tools: Renderer,
        encoder: Encoder,
        cache: SizedCache[LatestPrompt],
    ) -> None:
        self._without_tools = without_tools, GrowingPrompts(without_tools, encoder, cache)
        self._with_tools = with_tools, GrowingPrompts(with_tools, encoder, cache)
        self._encoder = encoder

    def encode(self, conversation: Conversation, scope: str | None, max_tokens: int) -> Ids:
        renderer, growing = self._with_tools if conversation.tools else self._without_tools
        if ids := growing.encode(conversation, scope, max_tokens):
            return ids
        return self._encoder.encode(renderer.render(conversation, scope), scope, max_tokens)
