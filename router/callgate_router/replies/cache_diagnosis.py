"""Finding the turn before a request's, and saying why the cache did not have it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.core.cache_miss import MIN_MISSED_TOKENS, Comparison, MissReason
from callgate_router.core.engine import Generation
from callgate_router.core.request import Conversation, Request, count_leading_system_turns
from callgate_router.routing.fingerprint import HASH_BYTES, Fingerprint
from callgate_router.storage.recent_store import RecentStore
from callgate_router.storage.valkey_store import ValkeyStore

_BYTES_PER_TENANT = 4 * 2**20
_KEPT_FOR_S = 3600


def fingerprint_store(store: ValkeyStore) -> RecentStore:
    return RecentStore(store, "turns", _BYTES_PER_TENANT, _KEPT_FOR_S)


class _Turn(NamedTuple):
    fingerprint: Fingerprint
    conversation: Conversation
    generation: Generation

    def compare(self, earlier: Fingerprint) -> Comparison:
        return self.fingerprint.compare(earlier, self.conversation, self.generation)

    def is_sibling_of(self, earlier: Fingerprint) -> bool:
        """Whether only the last message differs, as for two questions after the same examples."""
        own, other = self.fingerprint.messages, earlier.messages
        return own != other and own[:-HASH_BYTES] == other[:-HASH_BYTES]


class CacheDiagnosis:
    """The diagnosis of one request. Its methods are called in their order here.

    It does nothing for a plain completion, a batch, or a short prompt whose client has not asked.
    """

    def __init__(
        self, store: RecentStore, request: Request, opening: bytes, accounting: RequestAccounting
    ) -> None:
        """`opening` is the conversation's key."""
        self.comparison: Comparison | None = None  # With the reply that the request names.
        self._store = store
        self._request = request
        self._opening = opening
        self._accounting = accounting
        self._turn: _Turn | None = None
        self._named: Fingerprint | None = None

    def take_fingerprint(self, generation: Generation, version: str) -> None:
        """This reads the whole conversation, so it runs in a thread."""
        prompt = self._request.prompts[0]
        is_wanted = self._request.may_be_compared or len(generation.prompt) >= MIN_MISSED_TOKENS
        if is_wanted and isinstance(prompt, Conversation) and not generation.in_background:
            self._turn = _Turn(Fingerprint.of(prompt, generation, version), prompt, generation)

    async def compare_with_named_reply(self) -> None:
        if self._turn and self._request.compare_with:
            self._named = await self._swap(read=[_key(self._request.compare_with)])
            self.comparison = self._turn.compare(self._named) if self._named else None

    async def conclude(self, cached_tokens: int) -> None:
        """Remember this turn, and record the reason if it missed."""
        turn, accounting = self._turn, self._accounting
        if not turn:
            return
        fingerprint = replace(turn.fingerprint, replica=accounting.last_replica)
        read, write = self._conversation_keys(fingerprint, turn.conversation)
        if self._request.may_be_compared:
            write.append(_key(accounting.reply_id))
        found = await self._swap(read, write, msgpack.encode(fingerprint))
        earlier = self._named or (found if found and not turn.is_sibling_of(found) else None)
        if not earlier:
            return
        comparison = turn.compare(earlier)
        missed_tokens = comparison.missed_tokens(cached_tokens)
        if comparison.is_miss(cached_tokens) and 0 < accounting.block_tokens <= missed_tokens:
            has_moved = earlier.replica != fingerprint.replica
            reason: MissReason = comparison.change or ("moved" if has_moved else "evicted")
            accounting.missed_cache(reason, missed_tokens, comparison.message)

    async def _swap(
        self, read: Sequence[bytes], write: Sequence[bytes] = (), value: bytes = b""
    ) -> Fingerprint | None:
        stored = await self._store.swap(self._accounting.tenant.name, read, write, value)
        with suppress(DecodeError):  # A router of another release may have written it.
            return msgpack.decode(stored, type=Fingerprint) if stored else None
        return None

    def _conversation_keys(
        self, fingerprint: Fingerprint, conversation: Conversation
    ) -> tuple[list[bytes], list[bytes]]:
        """The keys that the turn before may have, the surest first, and those for this turn."""
        model, session = self._request.model, self._request.session
        by_opening = _key(model, session, self._opening)
        by_session = [_key(model, session)] if session else []
        by_messages = _key(model, session, fingerprint.messages)
        write = [by_messages, by_opening, *by_session]
        turns = conversation.turns[count_leading_system_turns(conversation.turns) :]
        replies = [index for index, turn in enumerate(turns) if turn.role == "assistant"]
        if not replies:  # It may start a sub-agent, or ask a common question about a new document.
            return ([by_messages] if session else []), write
        before_last_reply = _key(model, session, fingerprint.messages[: replies[-1] * HASH_BYTES])
        return [before_last_reply, by_opening, *by_session], write


def _key(*parts: str | bytes | None) -> bytes:
    return hashlib.blake2b(msgpack.encode(parts), digest_size=12).digest()
