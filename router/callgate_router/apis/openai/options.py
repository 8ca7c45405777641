"""The fields that Chat Completions and Completions share."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from callgate_router.apis.openai.answers import StructuredOutputs, answer_of
from callgate_router.errors import RequestError, unsupported
from callgate_router.request import Decoding, Prompt, Request

MAX_CHOICES = 128
Penalty = Annotated[float, Meta(ge=-2, le=2)]
TokenCount = Annotated[int, Meta(ge=1, lt=2**31)]
Alternatives = Annotated[int, Meta(ge=0, le=20)]
Salt = Annotated[str, Meta(min_length=1, max_length=128)]
StopString = Annotated[str, Meta(max_length=1024)]

_SAMPLING = (
    "min_tokens", "temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty",
    "repetition_penalty", "seed", "logit_bias", "stop_token_ids", "ignore_eos",
)  # fmt: skip
_REFUSED = (
    "allowed_token_ids", "bad_words", "guided_choice", "guided_grammar", "guided_json", "guided_regex",
    "logits_processors", "priority", "return_token_ids", "return_tokens_as_token_ids",
    "truncate_prompt_tokens", "use_beam_search",
)  # fmt: skip


class StreamOptions(Struct):
    include_usage: bool | None = None


class Options(Struct, kw_only=True):
    model: str | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] | None = None
    stop: StopString | Annotated[list[StopString], Meta(max_length=64)] | None = None
    include_stop_str_in_output: bool | None = None
    skip_special_tokens: bool | None = None
    cache_salt: Salt | None = None
    response_format: dict[str, Any] | None = None
    structured_outputs: StructuredOutputs | None = None

    min_tokens: Annotated[int, Meta(ge=0)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    repetition_penalty: Annotated[float, Meta(ge=0.001, le=1000)] | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    logit_bias: Annotated[dict[int, Annotated[float, Meta(ge=-100, le=100)]], Meta(max_length=1024)] | None = None
    stop_token_ids: Annotated[tuple[int, ...], Meta(max_length=64)] | None = None
    ignore_eos: bool | None = None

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

    def refuse(self, *fields: str) -> None:
        for field in fields:
            if getattr(self, field):
                raise unsupported(field)

    def neutral(self, prompts: list[Prompt], max_tokens: int | None, logprobs: int | None) -> Request:
        n = self.n or 1
        self.refuse(*_REFUSED)
        if self.prompt_logprobs is not None:
            raise unsupported("prompt_logprobs")
        if self.best_of not in (None, 1, n):
            raise unsupported("best_of")
        if n * len(prompts) > MAX_CHOICES:
            raise RequestError(f"A request can have at most {MAX_CHOICES} choices: prompts times `n`.", "prompt")
        given = {field: getattr(self, field) for field in _SAMPLING} | {"max_tokens": max_tokens, "logprobs": logprobs}
        if self.top_p == 0:  # Only the likeliest token, which vLLM has another spelling for.
            given.update(top_p=1.0, top_k=1)
        stop = [self.stop] if isinstance(self.stop, str) else self.stop or ()
        decoding = Decoding(
            tuple(filter(None, stop)), bool(self.include_stop_str_in_output), self.skip_special_tokens is not False
        )
        sampling = {field: value for field, value in given.items() if value is not None}
        answer = answer_of(self.response_format, self.structured_outputs)
        return Request(self.model, prompts, sampling, decoding, n, self.cache_salt, answer, bool(self.stream))
