"""What a conversation's turns have in common, so that every router sends them to the replica that has their prefix."""

import hashlib
from itertools import takewhile

import msgspec

from callgate_router.ids import Ids
from callgate_router.request import Conversation, Prompt

_RAW_PREFIX = 1024  # Tokens. A shorter prompt is not worth a busier replica.


def affinity(prompt: Prompt, ids: Ids, salt: str | None) -> bytes:
    """A conversation is known by all that comes before its first reply. That never changes, and it holds the task."""
    if isinstance(prompt, Conversation):
        opening = msgspec.msgpack.encode(
            [turn.content for turn in takewhile(lambda turn: turn.role != "assistant", prompt.turns)]
        )
    elif len(ids) >= _RAW_PREFIX:
        opening = ids[:_RAW_PREFIX].tobytes()
    else:
        return b""
    return hashlib.sha256(repr(salt).encode() + opening).digest()[:16]
