"""Sharing conversations among names by weight, in the same way on every router."""

import hashlib
import math
from collections.abc import Mapping
from itertools import dropwhile, takewhile

from callgate_router.core.request import Prompt, RawPrompt

# These bound the work of hashing an opening.
_MAX_TURNS = 16
_MAX_CHARACTERS = 2**15
# A completion's prompt has no turns, and grows at its end. These are each about 1,024 tokens.
_OPENING_CHARACTERS = 4096
_OPENING_IDS = 1024


def conversation_key(tenant: str, prompt: Prompt) -> bytes:
    """A hash that is the same for every turn of one conversation.

    It covers what the user wrote before the first reply to them. The system prompt is left out
    where there is anything else, since agents rewrite theirs in the middle of a session.
    """
    if isinstance(prompt, RawPrompt):
        length = _OPENING_CHARACTERS if isinstance(prompt.content, str) else _OPENING_IDS
        texts = [str(prompt.content[:length])]
    else:
        turns = prompt.turns[:_MAX_TURNS]
        from_first_question = dropwhile(lambda turn: turn.role != "user", turns)
        opening = takewhile(lambda turn: turn.role != "assistant", from_first_question)
        users_turns = [turn for turn in opening if turn.role == "user"]
        texts = [
            _both_ends(turn.content) + turn.image_fingerprint for turn in users_turns or turns[:1]
        ]
    return hashlib.sha256("\0".join([tenant, *texts]).encode(errors="replace")).digest()


def choose_by_weight(weights: Mapping[str, float], key: bytes) -> str:
    """The name that `key` belongs to. At least one weight must be above 0.

    This is weighted rendezvous hashing: each name draws a score for the key, and the highest wins.
    Raising a weight raises only that name's scores, so keys move to it and nowhere else.
    """

    def score(name: str) -> float:
        digest = hashlib.sha256(key + name.encode()).digest()
        between_0_and_1 = (int.from_bytes(digest[:6]) + 0.5) / 2**48
        return weights[name] / -math.log(between_0_and_1)

    return max(weights, key=score)


def _both_ends(text: str) -> str:
    """A long message may begin with a document that many conversations share."""
    return text[: _MAX_CHARACTERS // 2] + text[-_MAX_CHARACTERS // 2 :]
