"""Building prompts: from a conversation to token ids.

Most models go through `jinja.py`, which takes these steps:

1. `history.py` and `results.py` reshape the turns, and `messages.py` writes them as the template
   expects. `opening.py` and `tool_forms.py` see to it that the system text and the tools are shown.
2. `escaping.py` keeps the client's text from being read as control tokens.
3. The template renders the messages. If it refuses them, `fallbacks.py` has other forms to try.
4. `encoder.py` tokenizes those parts of the text that are not in the cache.

`renderer.py` has the first three. For a long conversation that was seen one step earlier,
`growing.py` takes them only for an excerpt, as `steps.py` explains.

Mistral's tokenizers use no template, and go through `mistral.py`.

With `exact_history`, `joiner.py` takes only the end of such a prompt, which `joins.py` finds.
"""

from typing import Protocol

from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation


class PromptBuilder(Protocol):
    """Turns conversations into the prompts of one model. It is safe to use in any thread."""

    def encode(self, conversation: Conversation, scope: str | None, max_tokens: int) -> Ids:
        """Return the prompt's ids, or raise `RequestError`.

        Text is cached only for requests with the same `scope`. A prompt of more than `max_tokens`
        may raise `PromptTooLong`.
        """
