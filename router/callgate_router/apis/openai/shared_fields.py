"""The request fields that Chat Completions and Completions share."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from callgate_router.apis.response_format import (
    MAX_SOURCE_CHARACTERS,
    constraint_of_kind,
    from_response_format,
    from_structured_outputs,
    only_constraint,
)
from callgate_router.apis.text_fields import TextFields
from callgate_router.core.errors import RequestError, unsupported
from callgate_router.core.request import (
    ConstraintKind,
    OutputConstraint,
    Prompt,
    Request,
    Truncation,
)

MAX_CHOICES = 128
TopLogprobsCount = Annotated[int, Meta(ge=0, le=20)]
_SourceText = Annotated[str, Meta(max_length=MAX_SOURCE_CHARACTERS)]

_KIND_OF_OLD_FIELD: dict[str, ConstraintKind] = {
    "guided_json": "json",
    "guided_regex": "regex",
    "guided_choice": "choice",
    "guided_grammar": "grammar",
    "structural_tag": "structural_tag",
}


class StreamOptions(Struct):
    """The `stream_options` field."""

    include_usage: bool | None = None


class SharedFields(TextFields, kw_only=True):
    """The base class of the bodies of Chat Completions and Completions."""

    stream_options: StreamOptions | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] | None = None
    prompt_logprobs: TopLogprobsCount | None = None
    return_tokens_as_token_ids: bool | None = None
    truncate_prompt_tokens: Annotated[int, Meta(ge=-1, le=2**63 - 1)] | None = None
    truncation_side: Literal["left", "right"] | None = None
    response_format: dict[str, Any] | None = None

    # vLLM's older spellings of `structured_outputs`.
    guided_json: dict[str, Any] | str | None = None
    guided_regex: _SourceText | None = None
    guided_choice: list[str] | None = None
    guided_grammar: _SourceText | None = None
    structural_tag: dict[str, Any] | str | None = None

    # These are not supported. They would change the reply, so they are refused, not ignored.
    best_of: int | None = None
    logits_processors: Any = None
    logprob_token_ids: Any = None
    use_beam_search: Any = None

    @property
    def include_usage(self) -> bool:
        """Whether a stream should end with a chunk that has the usage."""
        return bool(self.stream_options and self.stream_options.include_usage)

    def _build_request(
        self,
        prompts: list[Prompt],
        max_tokens: int | None,
        logprobs: int | None,
        prompt_logprobs: int | None,
    ) -> Request:
        """Validate the shared fields, and return the neutral request.

        The arguments are what each of the two APIs spells in its own way.
        """
        n = self.n or 1
        self.refuse_if_set("logits_processors", "logprob_token_ids", "use_beam_search")
        if self.best_of not in (None, 1, n):
            raise unsupported("best_of")
        if n * len(prompts) > MAX_CHOICES:
            message = f"A request can have at most {MAX_CHOICES} choices: prompts times `n`."
            raise RequestError(message, "prompt")
        basic = self._basic_request(
            prompts, max_tokens=max_tokens, logprobs=logprobs, prompt_logprobs=prompt_logprobs
        )
        return replace(
            basic,
            decoding=self.decoding,
            truncation=self._truncation(),
            n=n,
            constraint=self._constraint(),
        )

    def _truncation(self) -> Truncation | None:
        if not self.truncate_prompt_tokens:
            return None
        return Truncation(self.truncate_prompt_tokens, keeps_end=self.truncation_side != "right")

    def _constraint(self) -> OutputConstraint | None:
        constraints = from_response_format(self.response_format)
        constraints += from_structured_outputs(self.structured_outputs)
        for field, kind in _KIND_OF_OLD_FIELD.items():
            if value := getattr(self, field):
                constraints.append(constraint_of_kind(kind, value, param=field))
        return only_constraint(constraints)
