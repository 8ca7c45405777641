"""The request fields that Chat Completions and Completions share."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from callgate_router.apis.openai.response_format import StructuredOutputs, to_output_constraint
from callgate_router.apis.sampling import SamplingFields, StopString, StopStrings
from callgate_router.core.errors import RequestError, unsupported
from callgate_router.core.request import Decoding, Prompt, Request

MAX_CHOICES = 128
TopLogprobsCount = Annotated[int, Meta(ge=0, le=20)]

_UNSUPPORTED_FIELDS = (
    "allowed_token_ids", "bad_words", "guided_choice", "guided_grammar", "guided_json",
    "guided_regex", "logits_processors", "return_token_ids",
    "return_tokens_as_token_ids", "truncate_prompt_tokens", "use_beam_search",
)  # fmt: skip


class StreamOptions(Struct):
    """The `stream_options` field."""

    include_usage: bool | None = None


class SharedFields(SamplingFields, kw_only=True):
    """The base class of the bodies of Chat Completions and Completions."""

    stream_options: StreamOptions | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] | None = None
    stop: StopString | StopStrings | None = None
    include_stop_str_in_output: bool | None = None
    skip_special_tokens: bool | None = None
    response_format: dict[str, Any] | None = None
    structured_outputs: StructuredOutputs | None = None

    # These are not supported. They would change the reply, so they are refused, not ignored.
    allowed_token_ids: Any = None
    bad_words: Any = None
    best_of: int | None = None
    guided_choice: Any = None
    guided_grammar: Any = None
    guided_json: Any = None
    guided_regex: Any = None
    logits_processors: Any = None
    prompt_logprobs: Any = None
    return_token_ids: Any = None
    return_tokens_as_token_ids: Any = None
    truncate_prompt_tokens: Any = None
    use_beam_search: Any = None

    @property
    def include_usage(self) -> bool:
        """Whether a stream should end with a chunk that has the usage."""
        return bool(self.stream_options and self.stream_options.include_usage)

    def _build_request(
        self, prompts: list[Prompt], max_tokens: int | None, logprobs: int | None
    ) -> Request:
        """Validate the shared fields, and return the neutral request.

        The arguments are what each of the two APIs spells in its own way.
        """
        n = self.n or 1
        self.refuse_if_set(*_UNSUPPORTED_FIELDS)
        if self.prompt_logprobs is not None:  # Even 0 asks for them.
            raise unsupported("prompt_logprobs")
        if self.best_of not in (None, 1, n):
            raise unsupported("best_of")
        if n * len(prompts) > MAX_CHOICES:
            message = f"A request can have at most {MAX_CHOICES} choices: prompts times `n`."
            raise RequestError(message, "prompt")
        return Request(
            model=self.model,
            prompts=prompts,
            sampling=self.sampling_overrides(max_tokens=max_tokens, logprobs=logprobs),
            decoding=self._decoding(),
            n=n,
            cache_salt=self.cache_salt,
            constraint=to_output_constraint(self.response_format, self.structured_outputs),
            streaming=bool(self.stream),
            priority=self.priority or 0,
            user=self.user_name,
            session=self.session,
        )

    def _decoding(self) -> Decoding:
        stop_strings = [self.stop] if isinstance(self.stop, str) else self.stop
        return Decoding(
            stop=tuple(stop for stop in stop_strings or () if stop),
            include_stop=bool(self.include_stop_str_in_output),
            skip_special_tokens=self.skip_special_tokens is not False,
        )
