"""Telling a client about one choice's tokens: their ids and scores, and those of the prompt."""

from array import array
from collections.abc import Iterator, Mapping
from functools import partial

from callgate_router.core.engine import Finished, Logprob, Output, PromptScores, Tokens
from callgate_router.core.events import (
    Echo,
    Logprobs,
    PromptLogprobs,
    ReplyEvent,
    ScoredToken,
    TokenIds,
)

_BYTES_PER_ID = 4
_LOWEST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks.

_Pieces = Mapping[int, bytes]


class TokenReport:
    """Makes those events for a choice whose client has asked for any of them."""

    def __init__(
        self, first_prompt_id: int, pieces: _Pieces, with_ids: bool, echo: Echo | None
    ) -> None:
        self._first_prompt_id = first_prompt_id
        self._pieces = pieces
        self._with_ids = with_ids
        self._unsent: list[ReplyEvent] = [echo] if echo else []  # They wait for the first token.
        self._reported_tokens = 0

    def events(self, output: Output, tokens_so_far: int) -> list[ReplyEvent]:
        """The events for this output. Tokens after the choice's end are not in `tokens_so_far`."""
        if isinstance(output, PromptScores):
            unpack = partial(_scored_prompt_tokens, self._first_prompt_id, output, self._pieces)
            # An engine that was lost before its first token may have sent them already.
            self._unsent = [event for event in self._unsent if isinstance(event, Echo)]
            self._unsent.append(PromptLogprobs(unpack, size=len(output.ids) // _BYTES_PER_ID))
        if not isinstance(output, Tokens | Finished):
            return []
        events, self._unsent = self._unsent, []
        ids = output.ids[: tokens_so_far - self._reported_tokens]
        self._reported_tokens = tokens_so_far
        if self._with_ids:
            events.append(TokenIds(ids))
        if output.logprobs:
            pairs = zip(ids, output.logprobs, strict=False)
            events.append(Logprobs([_scored_output_token(*pair, self._pieces) for pair in pairs]))
        return events


def _scored_output_token(id: int, logprob: Logprob, pieces: _Pieces) -> ScoredToken:
    alternatives = tuple(
        ScoredToken(other, pieces[other], max(value, _LOWEST_LOGPROB))
        for other, value in logprob.alternatives
    )
    return ScoredToken(id, pieces[id], max(logprob.value, _LOWEST_LOGPROB), alternatives)


def _scored_prompt_tokens(
    first_id: int, scores: PromptScores, pieces: _Pieces
) -> Iterator[ScoredToken]:
    ids = array("i", scores.ids)
    values = [max(value, _LOWEST_LOGPROB) for value in array("f", scores.logprobs)]
    yield ScoredToken(first_id, pieces[first_id], logprob=None)
    for row, rank in enumerate(array("i", scores.ranks)):
        own = row * scores.width
        alternatives = tuple(
            ScoredToken(ids[other], pieces[ids[other]], values[other], rank=other - own)
            for other in range(own + 1, own + scores.width)
        )
        yield ScoredToken(ids[own], pieces[ids[own]], values[own], alternatives, rank)
