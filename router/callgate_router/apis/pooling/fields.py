"""What the bodies and the replies of these APIs have in common."""

from array import array
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from callgate_router.apis.sampling import Priority, Salt, first_text
from callgate_router.core.errors import RequestError, unsupported
from callgate_router.core.events import ReplyEvent, Vector
from callgate_router.core.request import PoolingOptions, Prompt, Request, Truncation

MAX_INPUTS = 2048

Texts = str | Annotated[list[str], Meta(min_length=1, max_length=MAX_INPUTS)]


class PoolingFields(Struct, kw_only=True):
    """The base class of these bodies. The fields' names and meanings are vLLM's."""

    model: str | None = None
    cache_salt: Salt | None = None
    priority: Priority | None = None
    user: Any = None
    truncate_prompt_tokens: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    truncation_side: Literal["left", "right"] | None = None
    use_activation: bool | None = None

    # These are not supported. They are declared so that they can be refused, not ignored.
    messages: Any = None
    instruction: Any = None
    max_tokens_per_query: Any = None
    max_tokens_per_doc: Any = None

    def _build_request(self, prompts: list[Prompt], **options: Any) -> Request:
        """`options` are the fields of `PoolingOptions` that depend on the API."""
        for name in ("messages", "instruction", "max_tokens_per_query", "max_tokens_per_doc"):
            if getattr(self, name):
                raise unsupported(name)
        pooling = PoolingOptions(
            use_activation=self.use_activation is not False,
            truncation=self._truncation(),
            **options,
        )
        return Request(
            model=self.model,
            prompts=prompts,
            cache_salt=self.cache_salt,
            pooling=pooling,
            priority=self.priority or 0,
            user=first_text(self.user),
        )

    def _truncation(self) -> Truncation | None:
        if self.truncate_prompt_tokens is None:
            return None
        if self.truncate_prompt_tokens == 0:
            message = "`truncate_prompt_tokens` must be at least 1, or -1 for the model's limit."
            raise RequestError(message, "truncate_prompt_tokens")
        return Truncation(self.truncate_prompt_tokens, keeps_end=self.truncation_side == "left")


def as_list(texts: str | list[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else texts


def vectors_of(choices: list[list[ReplyEvent]]) -> list["array[float]"]:
    """The vector of each input, in order."""
    events = (event for choice in choices for event in choice)
    return [array("f", event.data) for event in events if isinstance(event, Vector)]
