"""The Completions API, which takes text or token ids and returns text, with no chat template."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec.json import encode

from callgate_parsers.core.events import Text, collect
from callgate_router.apis.openai.envelope import EnvelopeSerializer, finish_fields
from callgate_router.apis.openai.shared_fields import SharedFields, TopLogprobsCount
from callgate_router.apis.sampling import TokenCount
from callgate_router.apis.serializer import Json
from callgate_router.core.errors import RequestError, too_large
from callgate_router.core.events import Cached, Finish, Logprobs, ReplyEvent, ScoredToken, Usage
from callgate_router.core.request import RawPrompt, Request

MAX_ECHO_BYTES = 8 * 2**20  # For all choices together.
_UTF8_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class CompletionBody(SharedFields, kw_only=True):
    """The body of `/v1/completions`."""

    prompt: str | list[str | int | list[int]]
    max_tokens: TokenCount | None = 16
    logprobs: TopLogprobsCount | None = None
    echo: bool | None = None
    add_special_tokens: bool | None = None

    # This is not supported. It is declared so that it can be refused, not ignored.
    suffix: Any = None

    @property
    def prompts(self) -> list[str | list[int]]:
        """The prompts, each a text or a list of token ids. `prompt` may hold one or several."""
        if isinstance(self.prompt, str):
            return [self.prompt]
        ids = [entry for entry in self.prompt if isinstance(entry, int)]
        if len(ids) == len(self.prompt):
            return [ids]
        if ids:
            raise RequestError("`prompt` mixes token ids with whole prompts.", "prompt")
        return [entry for entry in self.prompt if not isinstance(entry, int)]

    def to_request(self) -> Request:
        """Validate the body, and translate it to the neutral request."""
        self.refuse_if_set("suffix")
        if self.echo and self.logprobs is not None:
            message = "`echo` cannot be combined with `logprobs`."
            raise RequestError(message, "echo", code="unsupported_parameter")
        add_special_tokens = self.add_special_tokens is not False
        return self._build_request(
            prompts=[RawPrompt(prompt, add_special_tokens) for prompt in self.prompts],
            max_tokens=self.max_tokens,
            logprobs=self.logprobs,
        )

    def echoed_prompts(self, decode: Callable[[list[int]], str]) -> list[str]:
        """Return the text of each choice's prompt, or nothing if `echo` is off."""
        if not self.echo:
            return []
        choices_per_prompt = self.n or 1
        echoes = []
        size = 0
        for prompt in self.prompts:
            text = prompt if isinstance(prompt, str) else decode(prompt)
            size += choices_per_prompt * len(encode(text))
            if size > MAX_ECHO_BYTES:
                raise too_large(f"`echo` would repeat more than {MAX_ECHO_BYTES} bytes.", "echo")
            echoes += [text] * choices_per_prompt
        return echoes


class CompletionSerializer(EnvelopeSerializer):
    """The `ReplySerializer` of Completions. Each choice begins with its entry of `echoes`."""

    id_prefix = "cmpl"
    body_object = "text_completion"
    chunk_object = "text_completion"

    def __init__(self, body: CompletionBody, model: str, echoes: list[str]) -> None:
        super().__init__(body, model)
        self._echoes = echoes
        self._text_offsets: Counter[int] = Counter()  # By choice, where its next token begins.

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        for events, echo in zip(choices, self._echoes, strict=False):
            events.insert(0, Text(echo))
        complete_choices = [self._choice(index, events) for index, events in enumerate(choices)]
        return self._encode_body(complete_choices, usage)

    def stream_start(self, choice_count: int, usage: Usage) -> bytes:
        return b"".join(
            self.stream_events(choice, [Text(echo)]) for choice, echo in enumerate(self._echoes)
        )

    def stream_events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        visible = [event for event in events if type(event) is not Cached]
        return self._encode_chunk(self._choice(choice, visible)) if visible else b""

    def _choice(self, index: int, events: list[ReplyEvent]) -> Json:
        """Return a choice that holds these events. It has one shape, streamed or not."""
        scored: list[ScoredToken] = []
        for event in events:
            if isinstance(event, Logprobs):
                scored += event.tokens
        choice = {
            "index": index,
            "text": collect(events).content,
            "logprobs": self._logprobs_fields(index, scored) if scored else None,
            "finish_reason": None,
        }
        if isinstance(events[-1], Finish):
            choice |= finish_fields(events[-1])
        return choice

    def _logprobs_fields(self, index: int, tokens: list[ScoredToken]) -> Json:
        offsets = []
        top_logprobs = []
        for token in tokens:
            offsets.append(self._text_offsets[index])
            # A token may hold only part of a character, so count the characters that it begins.
            first_bytes = token.piece.translate(None, delete=_UTF8_CONTINUATION_BYTES)
            self._text_offsets[index] += len(first_bytes)
            candidates = (*token.alternatives, token)
            top_logprobs.append({candidate.spelling: candidate.logprob for candidate in candidates})
        return {
            "tokens": [token.spelling for token in tokens],
            "token_logprobs": [token.logprob for token in tokens],
            "top_logprobs": top_logprobs,
            "text_offset": offsets,
        }
