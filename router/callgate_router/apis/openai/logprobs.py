"""The three shapes in which Chat Completions and Completions give log probabilities.

With `as_ids`, a token is spelled `token_id:N` in place of its text.
"""

from collections.abc import Iterable

from msgspec import Raw, Struct
from msgspec.json import encode

from callgate_router.apis.serializer import Json
from callgate_router.core.events import Logprobs, PromptLogprobs, ReplyEvent, ScoredToken

_UTF8_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class _PromptEntry(Struct, gc=False):
    logprob: float | None
    rank: int | None
    decoded_token: str


def output_scores(events: list[ReplyEvent]) -> list[ScoredToken]:
    return [token for event in events if type(event) is Logprobs for token in event.tokens]


def prompt_scores(events: list[ReplyEvent]) -> PromptLogprobs | None:
    return next((event for event in events if type(event) is PromptLogprobs), None)


def chat_logprobs(tokens: list[ScoredToken], as_ids: bool) -> Json | None:
    def entry(token: ScoredToken) -> Json:
        spelling = token.spelling(as_ids)
        return {"token": spelling, "logprob": token.logprob, "bytes": list(token.piece)}

    content = [
        entry(token) | {"top_logprobs": list(map(entry, token.alternatives))} for token in tokens
    ]
    return {"content": content, "refusal": None} if tokens else None


def prompt_logprobs(scores: PromptLogprobs) -> list[Raw | None]:
    """vLLM's field. Each position is encoded by itself, so that other threads can run between."""

    def by_id(token: ScoredToken) -> Raw | None:
        if token.logprob is None:
            return None
        candidates = (token, *token.alternatives)
        entries = {
            each.id: _PromptEntry(each.logprob, each.rank, each.spelling()) for each in candidates
        }
        return Raw(encode(entries))

    return list(map(by_id, scores.unpack()))


class CompletionLogprobs:
    """Writes the `logprobs` of one choice of a completion, whole or chunk by chunk."""

    def __init__(self, as_ids: bool) -> None:
        self._as_ids = as_ids
        self._offset = 0  # In the choice's text, where its next token begins.

    def fields(self, tokens: Iterable[ScoredToken]) -> Json:
        spellings, values, top_logprobs, offsets = [], [], [], []
        for token in tokens:
            spellings.append(token.spelling(self._as_ids))
            values.append(token.logprob)
            top_logprobs.append(self._top(token))
            offsets.append(self._offset)
            # A token may hold only part of a character, so count the characters that it begins.
            self._offset += len(token.piece.translate(None, delete=_UTF8_CONTINUATION_BYTES))
        return {
            "tokens": spellings,
            "token_logprobs": values,
            "top_logprobs": top_logprobs,
            "text_offset": offsets,
        }

    def _top(self, token: ScoredToken) -> Raw | None:
        if token.logprob is None:
            return None
        top: dict[str, float | None] = {}
        for candidate in (*token.alternatives, token):  # Of two with one spelling, the likelier.
            top.setdefault(candidate.spelling(self._as_ids), candidate.logprob)
        return Raw(encode(top))
