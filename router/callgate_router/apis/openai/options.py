"""The fields that Chat Completions and Completions share."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from callgate_router.apis.openai.answers import StructuredOutputs, answer_of
from callgate_router.apis.sampling import SamplingFields, StopString, StopStrings
from callgate_router.errors import RequestError, unsupported
from callgate_router.request import Decoding, Prompt, Request

MAX_CHOICES = 128
Alternatives = Annotated[int, Meta(ge=0, le=20)]
_REFUSED = (
    "allowed_token_ids", "bad_words", "guided_choice", "guided_grammar", "guided_json", "guided_regex",
    "logits_processors", "priority", "return_token_ids", "return_tokens_as_token_ids",
    "truncate_prompt_tokens", "use_beam_search",
)  # fmt: skip


class StreamOptions(Struct):
    include_usage: bool | None = None


class Options(SamplingFields, kw_only=True):
    stream_options: StreamOptions | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] | None = None
    stop: StopString | StopStrings | None = None
    include_stop_str_in_output: bool | None = None
    skip_special_tokens: bool | None = None
    response_format: dict[str, Any] | None = None
    structured_outputs: StructuredOutputs | None = None

    # Known, and they would change the reply, so they are refused rather than ignored.
    allowed_token_ids: Any = None
    bad_words: Any = None
    best_of: int | None = None
    guided_choice: Any = None
    guided_grammar: Any = None
    guided_json: Any = None
    guided_regex: Any = None
    logits_processors: Any = None
    priority: Any = None
    prompt_logprobs: Any = None
    return_token_ids: Any = None
    return_tokens_as_token_ids: Any = None
    truncate_prompt_tokens: Any = None
    use_beam_search: Any = None

    @property
    def include_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    def neutral(self, prompts: list[Prompt], max_tokens: int | None, logprobs: int | None) -> Request:
        n = self.n or 1
        self.refuse(*_REFUSED)
        if self.prompt_logprobs is not None:
            raise unsupported("prompt_logprobs")
        if self.best_of not in (None, 1, n):
            raise unsupported("best_of")
        if n * len(prompts) > MAX_CHOICES:
            raise RequestError(f"A request can have at most {MAX_CHOICES} choices: prompts times `n`.", "prompt")
        stop = [self.stop] if isinstance(self.stop, str) else self.stop or ()
        decoding = Decoding(
            tuple(filter(None, stop)), bool(self.include_stop_str_in_output), self.skip_special_tokens is not False
        )
        sampling = self.sampling(max_tokens=max_tokens, logprobs=logprobs)
        answer = answer_of(self.response_format, self.structured_outputs)
        return Request(self.model, prompts, sampling, decoding, n, self.cache_salt, answer, bool(self.stream))
