"""Remembering the tokens of each reply, so that the next prompt can begin with those very ones."""

from functools import partial

from msgspec import msgpack
from msgspec.structs import replace

from callgate_parsers.core.events import collect
from callgate_router.config.schema import ExactHistories
from callgate_router.core.errors import RequestError
from callgate_router.core.events import CallOpened, HistoryOutcome, ReplyEvent
from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, PastCall, Turn
from callgate_router.core.sized_cache import BYTES_PER_MB
from callgate_router.core.threads import InThread
from callgate_router.models.prompts.joiner import History
from callgate_router.models.prompts.size import check_size
from callgate_router.models.served_model import ModelVersion
from callgate_router.replies.attempt import Attempt
from callgate_router.replies.history_key import HistoryKey
from callgate_router.storage.recent_store import RecentStore
from callgate_router.storage.valkey_store import ValkeyStore
from callgate_router.tenants.tenant import Tenant

# Stands for replies that look the same to a client and have different tokens. Nothing would show
# which of them has come back.
_AMBIGUOUS = b"?"


def history_store(store: ValkeyStore, limits: ExactHistories) -> RecentStore:
    return RecentStore(store, "histories", int(limits.mb_per_tenant * BYTES_PER_MB), limits.ttl_s)


class ExactHistory:
    """The history of one request. `recall` comes first, and says whether it is wanted at all."""

    def __init__(self, store: RecentStore, tenant: Tenant, in_thread: InThread) -> None:
        self.outcome: HistoryOutcome | None = None  # None if it is not wanted.
        self._store = store
        self._tenant = tenant
        self._in_thread = in_thread
        self._before_reply: HistoryKey | None = None
        self._begun_reply = Turn("assistant")  # What the client has written of the reply itself.

    async def recall(
        self, version: ModelVersion, prompt: Conversation, salt: str | None, max_tokens: int
    ) -> Ids | None:
        """The prompt's ids, if it goes on from a reply that is remembered."""
        self.outcome = self._before_reply = None  # Another model may have been tried before.
        if not _is_wanted(version, prompt):
            return None
        if prompt.exact_history:  # The model's own setting has been checked as it was loaded.
            await self._in_thread(partial(_check_it_is_possible, version))
        turns = prompt.turns
        if prompt.continue_final_message:
            *turns, self._begun_reply = turns
        replies = [index for index, turn in enumerate(turns) if turn.role == "assistant"]
        self.outcome = "rendered" if replies else "new"
        if version.image_prompts and prompt.has_images:
            return None
        end = replies[-1] + 1 if replies else 0

        def find_keys() -> tuple[HistoryKey, HistoryKey]:
            check_size(prompt, max_tokens)
            through_last_reply = HistoryKey(version, prompt, salt).followed_by(turns[:end])
            return through_last_reply, through_last_reply.followed_by(turns[end:])

        key, self._before_reply = await self._in_thread(find_keys)
        stored = await self._store.swap(self._tenant.name, read=[bytes(key)]) if replies else None
        if not stored or stored == _AMBIGUOUS:
            return None
        extend = partial(
            version.model.require_chat().joiner.extend,
            history=msgpack.decode(stored, type=History),
            conversation=prompt,
            index=end - 1,
            encode=partial(version.model.encode, scope=salt, max_tokens=max_tokens),
        )
        ids = await self._in_thread(extend)
        self.outcome = "exact" if ids else "rendered"
        return ids

    def break_off(self) -> None:
        """Remember nothing of this request, whose prompt lacks a part of its conversation."""
        self._before_reply = None
        if self.outcome == "exact":
            self.outcome = "rendered"

    async def remember(self, attempt: Attempt, shows_call_ids: bool) -> None:
        """Keep the tokens of each finished choice, under the key that it has when it comes back."""
        before_reply = self._before_reply
        if not before_reply:
            return

        def key_with(events: list[ReplyEvent]) -> bytes:
            reply = _as_turn(events, self._begun_reply, shows_call_ids)
            return bytes(before_reply.followed_by([reply]))

        tenant = self._tenant.name
        for choice, generation in zip(attempt.choices, attempt.generations, strict=True):
            if choice.finish:
                keys = [await self._in_thread(partial(key_with, choice.kept_events))]
                ids = bytes(choice.generation.prompt + generation.tokens[: choice.output_tokens])
                value = msgpack.encode(History(ids, choice.calls.limit_is_reached))
                earlier = await self._store.swap(tenant, read=keys, write=keys, value=value)
                if earlier not in (None, value):
                    await self._store.swap(tenant, read=(), write=keys, value=_AMBIGUOUS)


def _is_wanted(version: ModelVersion, conversation: Conversation) -> bool:
    if conversation.exact_history is None:
        return version.model.config.exact_history
    return conversation.exact_history


def _check_it_is_possible(version: ModelVersion) -> None:
    if problem := version.model.require_chat().joiner.problem:
        message = f"This model's chat template does not allow `exact_history`: {problem}."
        raise RequestError(message, "exact_history", code="unsupported_parameter")


def _as_turn(events: list[ReplyEvent], begun: Turn, shows_call_ids: bool) -> Turn:
    output = collect(events)
    ids = [event.id for event in events if isinstance(event, CallOpened)]
    calls = (
        PastCall(id if shows_call_ids else "", call.name, call.arguments)
        for id, call in zip(ids, output.calls, strict=True)
    )
    return replace(
        begun,
        content=begun.content + output.content,
        reasoning=begun.reasoning + output.reasoning,
        calls=tuple(calls),
    )
