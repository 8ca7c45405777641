"""The prompts of conversations that grow by a step at a time, at the cost of that step."""

import sys
from functools import lru_cache, partial
from typing import NamedTuple, Protocol

from msgspec import json
from xxhash import xxh3_128_digest

from callgate_parsers.templates.template import strftime_now
from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, Thinking, Turn
from callgate_router.core.sized_cache import SizedCache
from callgate_router.models.prompts.renderer import Renderer
from callgate_router.models.prompts.step_proof import is_step_proven
from callgate_router.models.prompts.steps import StepKind, add_step, last_step

MIN_TURNS = 16  # With fewer, two excerpts cost more than the whole.
# A proof renders the client's variables about 80 times, so they must be small.
_MAX_VARIABLES_BYTES = 512
_MAX_PROOFS = 256
_BYTES_PER_OBJECT = 300  # For a turn or a call, with its short texts.


class Encoder(Protocol):
    """What is needed here of a `PromptEncoder`."""

    def encode(self, prompt: str, scope: str | None, max_tokens: int) -> Ids: ...

    def has_cut_point(self, ids: Ids) -> bool: ...


class LatestPrompt(NamedTuple):
    """What is kept of a conversation until its next step."""

    turns: list[Turn]
    turns_bytes: int
    ids: Ids


class GrowingPrompts:
    """Keeps each long conversation's latest prompt, and adds the next step to it.

    It takes only conversations that the template accepts with no fallback. Any thread may use it.
    """

    def __init__(
        self, renderer: Renderer, encoder: Encoder, cache: SizedCache[LatestPrompt]
    ) -> None:
        self._renderer = renderer
        self._encoder = encoder
        self._cache = cache
        self._is_proven = lru_cache(_MAX_PROOFS)(self._prove)

    def encode(self, conversation: Conversation, scope: str | None, max_tokens: int) -> Ids | None:
        """Return the prompt's ids, or None if the caller must render it whole."""
        if len(conversation.turns) < MIN_TURNS or conversation.continue_final_message:
            return None
        variables = json.encode(conversation.template_arguments)
        if len(variables) > _MAX_VARIABLES_BYTES or not conversation.add_generation_prompt:
            return None
        thinking, tools = conversation.thinking, conversation.tools
        today = strftime_now("%F")  # Some templates write it.
        settings_key = xxh3_128_digest(json.encode((scope, thinking, variables, tools, today)))
        step = last_step(self._renderer.reshape(conversation, scope))
        turns = step.conversation.turns
        if same := self._find(settings_key, turns):  # As after a count of its tokens.
            return same.ids

        encode = partial(self._encode_in_first_form, scope, max_tokens)
        earlier = self._find(settings_key, turns[: step.start])
        ids = None
        if (
            earlier
            and step.is_like_the_probes
            and self._is_proven(step.kind, bool(tools), thinking, variables)
        ):
            ids = add_step(earlier.ids, step, encode, self._encoder.has_cut_point)
        ids = ids or encode(step.conversation)
        if earlier:
            self._cache.discard(_key(settings_key, earlier.turns))
        if ids and len(ids) <= max_tokens:
            turns_bytes = earlier.turns_bytes + _size(step.turns) if earlier else _size(turns)
            latest = LatestPrompt(turns, turns_bytes, ids)
            self._cache.put(_key(settings_key, turns), latest, turns_bytes + sys.getsizeof(ids))
        return ids

    def _find(self, settings_key: bytes, turns: list[Turn]) -> LatestPrompt | None:
        found = self._cache.get(_key(settings_key, turns)) if turns else None
        return found if found and found.turns == turns else None

    def _prove(
        self, kind: StepKind, has_tools: bool, thinking: Thinking | None, variables: bytes
    ) -> bool:
        """Variables can make a template rewrite its history, so each set has its own proof."""
        settings = Conversation(
            turns=[],
            tools=[{}] if has_tools else [],
            thinking=thinking,
            template_arguments=json.decode(variables),
        )
        renderer = self._renderer
        return is_step_proven(kind, settings, renderer.reshape, renderer.render_first_form)

    def _encode_in_first_form(
        self, scope: str | None, max_tokens: int, reshaped: Conversation
    ) -> Ids | None:
        text = self._renderer.render_first_form(reshaped)
        return self._encoder.encode(text, scope, max_tokens) if text else None


def _key(settings_key: bytes, turns: list[Turn]) -> tuple[bytes, int, int]:
    """It only finds a candidate, whose turns are then compared."""
    return settings_key, len(turns), hash(tuple(turns[-MIN_TURNS:]))


def _size(turns: list[Turn]) -> int:
    """A text may take four bytes for a character, and keep a copy in UTF-8 as well."""
    texts = [text for turn in turns for text in (turn.content, turn.reasoning)]
    texts += [text for turn in turns for text in (turn.call_id, turn.name) if text]
    calls = [call for turn in turns for call in turn.calls]
    texts += [text for call in calls for text in (call.id, call.name, call.arguments)]
    text_bytes = sum(sys.getsizeof(text) + (0 if text.isascii() else len(text)) for text in texts)
    return text_bytes + _BYTES_PER_OBJECT * (len(turns) + len(calls))
