"""The sampling fields, and a few others, that every API takes under the same names.

Where an API's own vendor has no such field, the name and the meaning are vLLM's.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from callgate_router.core.errors import unsupported
from callgate_router.core.request import MAX_SESSION_LENGTH, Prompt, ReasoningLimit, Request, Shown

ReplyId = Annotated[str, Meta(max_length=256)]
TokenCount = Annotated[int, Meta(ge=1, lt=2**31)]
Salt = Annotated[str, Meta(min_length=1, max_length=128)]
StopString = Annotated[str, Meta(max_length=1024)]
StopStrings = Annotated[list[StopString], Meta(max_length=64)]
Priority = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
ReasoningTokenCount = Annotated[int, Meta(ge=-1, le=2**63 - 1)]  # With -1, there is no limit.
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_BadWord = Annotated[str, Meta(min_length=1, max_length=256)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_Bias = Annotated[float, Meta(ge=-100, le=100)]

# The fields that go to the engine under the same name.
_ENGINE_FIELDS = (
    "min_tokens", "temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty",
    "repetition_penalty", "seed", "logit_bias", "stop_token_ids", "ignore_eos",
    "allowed_token_ids",
)  # fmt: skip


class SamplingFields(Struct, kw_only=True):
    """The base class of every body that asks for a reply. None means that a field was not set."""

    model: str | None = None
    stream: bool | None = None
    cache_salt: Salt | None = None
    priority: Priority | None = None
    # These only label the usage record, so a value that is not text is ignored, and not refused.
    user: Any = None
    safety_identifier: Any = None
    # These are only hints for routing, so the same holds.
    prompt_cache_key: Any = None
    session_id: Any = None

    min_tokens: Annotated[int, Meta(ge=0)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    presence_penalty: _Penalty | None = None
    frequency_penalty: _Penalty | None = None
    repetition_penalty: Annotated[float, Meta(ge=0.001, le=1000)] | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    logit_bias: Annotated[dict[int, _Bias], Meta(max_length=1024)] | None = None
    stop_token_ids: Annotated[tuple[int, ...], Meta(max_length=64)] | None = None
    ignore_eos: bool | None = None
    allowed_token_ids: Annotated[tuple[int, ...], Meta(max_length=1024)] | None = None
    bad_words: Annotated[tuple[_BadWord, ...], Meta(max_length=128)] | None = None
    thinking_token_budget: ReasoningTokenCount | None = None
    return_token_ids: bool | None = None

    # These are not supported. They would change the reply, so they are refused, not ignored.
    mm_payload: Any = None
    watermarking: Any = None

    @property
    def user_name(self) -> str | None:
        return first_text(self.user, self.safety_identifier)

    @property
    def session(self) -> str | None:
        session = first_text(self.session_id, self.prompt_cache_key)
        return session and session[:MAX_SESSION_LENGTH]

    def refuse_if_set(self, *fields: str) -> None:
        """Raise for the first of these unsupported fields that is set. Empty or false is unset."""
        for field in fields:
            if getattr(self, field):
                raise unsupported(field)

    @property
    def reasoning_limit(self) -> ReasoningLimit | None:
        budget = self.thinking_token_budget
        return None if budget is None or budget == -1 else ReasoningLimit(budget)

    @property
    def shown(self) -> Shown:
        return Shown(token_ids=bool(self.return_token_ids))

    def _basic_request(self, prompts: list[Prompt], **api_specific: int | None) -> Request:
        """Return a request with what all APIs have in common.

        `api_specific` has the sampling fields that each names in its own way, such as `max_tokens`.
        """
        self.refuse_if_set("mm_payload", "watermarking")
        return Request(
            model=self.model,
            prompts=prompts,
            sampling=self._sampling_overrides(api_specific),
            bad_words=self.bad_words or (),
            reasoning_limit=self.reasoning_limit,
            shown=self.shown,
            cache_salt=self.cache_salt,
            streaming=bool(self.stream),
            priority=self.priority or 0,
            user=self.user_name,
            session=self.session,
        )

    def _sampling_overrides(self, api_specific: dict[str, int | None]) -> dict[str, Any]:
        settings = {field: getattr(self, field) for field in _ENGINE_FIELDS} | api_specific
        if self.top_p == 0:
            # This asks for the likeliest token only, which vLLM spells `top_k=1`.
            settings.update(top_p=1.0, top_k=1)
        return {field: value for field, value in settings.items() if value is not None}


def first_text(*values: object) -> str | None:
    return next((value for value in values if isinstance(value, str) and value), None)
