"""Ending a reply's reasoning once it has used its budget of tokens.

The router does this, since only it knows the format. It drops the first token past the budget, puts
the format's end marker in its place, and has the generation go on from there.
"""

import asyncio

from callgate_parsers.core.events import Text
from callgate_parsers.formats.format import Format
from callgate_parsers.streaming.parser import StreamParser
from callgate_router.core.engine import (
    Emit,
    Engine,
    Finished,
    Generation,
    Logprob,
    Sampling,
    Tokens,
    Update,
)
from callgate_router.models.tokenizers import Tokenizer
from callgate_router.replies.detokenizer import Detokenizer

_MAX_INTERRUPTIONS = 3  # A model may begin to reason again, and each time costs a new generation.


class ReasoningEnded(Exception):
    """The generation has been aborted, and must go on after the marker."""


class ReasoningBudget:
    """Watches one choice's tokens until its answer or a call begins.

    It has a parser of its own, since the choice's may be a plugin's, or lag behind the engine.
    """

    def __init__(
        self, tokens: int, format: Format, prompt_tail: str, tokenizer: Tokenizer, room: int
    ) -> None:
        """`room` is how many tokens the whole reply may have."""
        assert format.reasoning
        self._tokens_left = tokens
        self._room = room
        self._marker = format.reasoning.end.strip()
        self._marker_ids = tokenizer.encode_marked(self._marker)
        self._pieces = tokenizer.pieces
        self._detokenizer = Detokenizer(tokenizer, hidden=frozenset(), continues=True)
        self._parser = StreamParser(
            calls=(),  # With them, a format that has headers would not set `is_reasoning`.
            reasoning=format.reasoning,
            envelope=format.envelope,
            schemas={},
            prompt=prompt_tail,
        )
        self._tail = ""  # The end of the text, which may be the beginning of the marker.
        self._has_answer_begun = False
        self._interruptions = 0

    async def generate(self, engine: Engine, generation: Generation, emit: Emit) -> None:
        """Run a generation. If the budget runs out, emit the marker and raise `ReasoningEnded`."""
        is_interrupted = False

        def receive(update: Update) -> None:
            nonlocal is_interrupted
            if is_interrupted:
                return
            if not self._has_answer_begun and isinstance(update, Tokens | Finished):
                kept = self._read_within_budget(update.ids)
                if kept < len(update.ids):
                    is_interrupted = True
                    deadline.reschedule(0)
                    update = self._with_marker(update, kept, generation.sampling)
            emit(update)

        try:
            async with asyncio.timeout(None) as deadline:
                await engine.generate(generation, receive)
        except TimeoutError:
            if not is_interrupted:
                raise
        if is_interrupted:
            raise ReasoningEnded

    @property
    def _is_reasoning(self) -> bool:
        """The parser takes in an end marker only with the text that follows it."""
        return self._parser.is_reasoning and self._tail != self._marker

    def _read_within_budget(self, ids: list[int]) -> int:
        """Read the ids up to the place where the marker is due, and return their number."""
        for count, id in enumerate(ids):
            if self._is_reasoning and self._tokens_left <= 0 and self._should_end_before(id):
                return count
            self._read(id)
        return len(ids)

    def _should_end_before(self, id: int) -> bool:
        text = self._pieces[id].decode(errors="replace").lstrip()
        beginnings = tuple(self._marker[: end + 1] for end in range(len(self._marker)))
        is_ending_by_itself = self._tail.endswith(beginnings[:-1]) or text in beginnings
        return (
            self._room > len(self._marker_ids)
            and self._interruptions < _MAX_INTERRUPTIONS
            and not (is_ending_by_itself or self._detokenizer.is_within_character)
        )

    def _read(self, id: int) -> None:
        self._room -= 1
        self._tokens_left -= self._is_reasoning
        text = self._detokenizer.add(id)
        self._tail = (self._tail + text)[-len(self._marker) :]
        self._has_answer_begun |= any(type(event) is Text for event in self._parser.feed(text))

    def _with_marker(self, update: Tokens | Finished, kept: int, sampling: Sampling) -> Tokens:
        self._interruptions += 1
        for id in self._marker_ids:
            self._read(id)
        logprobs = None
        if update.logprobs:  # The marker was certain to come.
            forced = [Logprob(0.0, [(id, 0.0)][: sampling.logprobs]) for id in self._marker_ids]
            logprobs = update.logprobs[:kept] + forced
        return Tokens(update.ids[:kept] + self._marker_ids, logprobs)
