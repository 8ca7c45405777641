"""Making the next prompt from the very tokens of the last prompt and its reply."""

from collections.abc import Collection
from functools import cached_property

from msgspec import Struct

from callgate_parsers.derive.probes import ANSWER, QUESTION
from callgate_router.core.errors import RequestError
from callgate_router.core.ids import Ids, pack_ids
from callgate_router.core.request import Conversation, Turn
from callgate_router.models.formats.resolution import ResolvedFormat
from callgate_router.models.prompts.join_proof import find_join_problem
from callgate_router.models.prompts.joins import Encode, Join, JoinFinder
from callgate_router.models.tokenizers import Tokenizer

_TOKENS_OF_CLOSING_MARKUP = 64


class History(Struct, frozen=True, array_like=True):
    """A prompt with its reply."""

    ids: bytes  # Packed.
    # If only one call is allowed, the router ends a reply once the call's arguments are whole.
    ends_with_arguments: bool = False


class Joiner:
    """Extends one model's histories, unless its template has a `problem`. Any thread may use it."""

    def __init__(
        self,
        resolved: ResolvedFormat,
        tokenizer: Tokenizer,
        end_tokens: Collection[int],
        encode: Encode,
    ) -> None:
        self._finder = JoinFinder(resolved.analysis, tokenizer.pieces)
        self._tokenizer = tokenizer
        call_stop = tokenizer.control_tokens.get(resolved.format.envelope.call_stop)
        self._end_tokens = {*end_tokens, call_stop}
        self._analysis = resolved.analysis
        self._encode_probe = encode

    @cached_property
    def problem(self) -> str | None:
        """Finding it takes a tenth of a second, so that waits until it is first wanted."""
        return find_join_problem(self._analysis, self._finder, self._encode_probe)

    def extend(
        self, history: History, conversation: Conversation, index: int, encode: Encode
    ) -> Ids | None:
        """Add the turns after `index` to a `history` that ends with the reply at that index."""
        ids = pack_ids(history.ids)
        is_unclosed = history.ends_with_arguments and ids[-1] not in self._end_tokens
        unclosed = self._finder.spell(ids[-_TOKENS_OF_CLOSING_MARKUP:]) if is_unclosed else b""
        try:
            join = self._finder.find(conversation, index, encode, unclosed)
        except RequestError:
            return None  # The template may refuse only the stand-in.
        if not join:
            return None
        if ends_turn := self._length_of_turn_end(ids[-1], join):
            return ids + join.ids[ends_turn:]
        split_token = self._tokenizer.encode(join.split_token.decode(errors="ignore"))
        return ids + pack_ids(split_token) + join.ids

    def _length_of_turn_end(self, last_id: int, join: Join) -> int:
        """How many of the join's ids the model has written itself, by stopping with `last_id`.

        Its stop may differ from the template's, as gpt-oss's `<|return|>` does from `<|end|>`. A
        reply that was cut has no stop, and gets the template's.
        """
        if last_id not in self._end_tokens or join.split_token.strip():
            return 0
        for count, id in enumerate(join.ids, 1):
            if id == last_id or id == self._usual_stop:
                return count
            if self._tokenizer.pieces[id].strip():
                break
        return 0

    @cached_property
    def _usual_stop(self) -> int | None:
        """The control token with which the template ends a past answer, if it has one."""
        turns = [Turn("user", QUESTION), Turn("assistant", ANSWER), Turn("user", QUESTION)]
        join = self._finder.find(Conversation(turns), 1, self._encode_probe)
        if not (join and join.closes_turn):
            return None
        first = next(id for id in join.ids if self._tokenizer.pieces[id].strip())
        return first if first in self._tokenizer.control_tokens.values() else None
