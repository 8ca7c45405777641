"""The Completions API: text or token ids in, text out."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from callgate_parsers.events import Text, collect
from callgate_router.apis.openai.envelope import Envelope, finish_fields
from callgate_router.apis.openai.options import Alternatives, Options
from callgate_router.apis.sampling import TokenCount
from callgate_router.apis.wire import Json
from callgate_router.errors import RequestError
from callgate_router.events import Cached, Finish, Logprobs, ReplyEvent, ScoredToken, Usage
from callgate_router.request import RawPrompt, Request


class CompletionBody(Options, kw_only=True):
    prompt: str | list[str | int | list[int]]
    max_tokens: TokenCount | None = 16
    logprobs: Alternatives | None = None
    echo: bool | None = None
    add_special_tokens: bool | None = None
    suffix: Any = None

    def request(self) -> Request:
        self.refuse("suffix")
        if self.echo and self.logprobs is not None:
            raise RequestError("`echo` cannot be combined with `logprobs`.", "echo", code="unsupported_parameter")
        special = self.add_special_tokens is not False
        return self.neutral([RawPrompt(each, special) for each in self.prompts], self.max_tokens, self.logprobs)

    @property
    def prompts(self) -> list[str | list[int]]:
        if isinstance(self.prompt, str):
            return [self.prompt]
        ids = [item for item in self.prompt if isinstance(item, int)]
        if len(ids) == len(self.prompt):
            return [ids]
        if ids:
            raise RequestError("`prompt` mixes token ids with whole prompts.", "prompt")
        return [item for item in self.prompt if not isinstance(item, int)]


class CompletionWire(Envelope):
    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"

    def __init__(self, body: CompletionBody, model: str, decode: Callable[[list[int]], str]) -> None:
        super().__init__(body, model)
        self._body = body
        self._decode = decode
        self._offsets: Counter[int] = Counter()

    @property
    def _echoes(self) -> list[str]:
        """Token ids can be decoded only once the router has checked them."""
        prompts = self._body.prompts if self._body.echo else []
        texts = [each if isinstance(each, str) else self._decode(each) for each in prompts]
        return [text for text in texts for _ in range(self._body.n or 1)]

    def whole(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        for events, echo in zip(choices, self._echoes, strict=False):
            events.insert(0, Text(echo))
        return self.body([self._choice(index, events) for index, events in enumerate(choices)], usage)

    def opening(self, choices: int, usage: Usage) -> bytes:
        return b"".join(self.events(index, [Text(echo)]) for index, echo in enumerate(self._echoes))

    def events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        told = [event for event in events if type(event) is not Cached]
        return self.chunk(self._choice(choice, told)) if told else b""

    def _choice(self, index: int, events: list[ReplyEvent]) -> Json:
        scored = [token for event in events if isinstance(event, Logprobs) for token in event.tokens]
        finish = finish_fields(events[-1]) if isinstance(events[-1], Finish) else {"finish_reason": None}
        logprobs = self._logprobs(index, scored) if scored else None
        return {"index": index, "text": collect(events).content, "logprobs": logprobs} | finish

    def _logprobs(self, index: int, tokens: list[ScoredToken]) -> Json:
        offsets = []
        for token in tokens:
            offsets.append(self._offsets[index])
            self._offsets[index] += sum(byte & 0xC0 != 0x80 for byte in token.piece)  # The characters that it begins.
        return {
            "tokens": [token.spelling for token in tokens],
            "token_logprobs": [token.logprob for token in tokens],
            "top_logprobs": [
                {each.spelling: each.logprob for each in (*token.alternatives, token)} for token in tokens
            ],
            "text_offset": offsets,
        }
