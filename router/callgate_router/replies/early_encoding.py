"""Encoding the prompts that have to wait for something: for an engine, or for the store."""

from callgate_router.core.request import Conversation, Prompt
from callgate_router.core.threads import InThread
from callgate_router.models.images.prompts import EncodedPrompt
from callgate_router.models.served_model import ModelVersion
from callgate_router.models.tokenizers.windows import as_context_overflow
from callgate_router.replies.exact_history import ExactHistory
from callgate_router.tenants.tenant import Tenant


class EarlyEncoder:
    """Encodes a prompt with an exact history or images. `ChoiceBuilder` encodes all others."""

    def __init__(self, history: ExactHistory, tenant: Tenant, in_thread: InThread) -> None:
        self._history = history
        self._tenant = tenant
        self._in_thread = in_thread

    async def encode(
        self, version: ModelVersion, prompt: Prompt, request_salt: str | None, max_tokens: int
    ) -> EncodedPrompt | None:
        """None for a prompt that has neither an exact history nor images that the model sees."""
        if not isinstance(prompt, Conversation):
            return None
        salt = self._tenant.cache_salt(request_salt)
        with as_context_overflow(version.context_length, "messages"):
            if ids := await self._history.recall(version, prompt, salt, max_tokens):
                return EncodedPrompt(ids)
            if not (version.image_prompts and prompt.has_images):
                return None
            return await version.image_prompts.encode(
                conversation=prompt,
                tenant=self._tenant.name,
                salt=salt,
                max_tokens=max_tokens,
                in_thread=self._in_thread,
            )
