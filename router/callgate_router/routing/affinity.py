"""The keys by which the turns of one conversation are known to belong together."""

import hashlib
from itertools import takewhile

import msgspec

from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, Prompt

# A raw prompt is known by this many tokens. For a shorter one, an idle replica is worth more than
# a cached prefix.
_RAW_PREFIX_TOKENS = 1024


def affinity(prompt: Prompt, ids: Ids, salt: str | None) -> bytes:
    """A hash of the prompt's opening, or nothing if any replica will do.

    A conversation's opening is all that comes before the first reply. It stays the same from turn
    to turn, and it includes the user's task, so conversations that share a system prompt differ.
    """
    if isinstance(prompt, Conversation):
        first_turns = takewhile(lambda turn: turn.role != "assistant", prompt.turns)
        opening = msgspec.msgpack.encode(
            [(turn.content, turn.image_fingerprint) for turn in first_turns]
        )
    elif len(ids) >= _RAW_PREFIX_TOKENS:
        opening = ids[:_RAW_PREFIX_TOKENS].tobytes()
    else:
        return b""
    return hashlib.sha256(repr(salt).encode() + opening).digest()[:16]


def session_key(session: str | None, salt: str | None) -> bytes:
    """A hash of a client's id for its session, or nothing if it gave none."""
    if not session:
        return b""
    return hashlib.sha256(repr((salt, session)).encode()).digest()[:16]
