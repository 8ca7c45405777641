"""Finding what a template writes between a reply and the next one, for `exact_history`.

The conversation is rendered with a stand-in for the reply, whose last word is a mark. Rendering the
stand-in alone shows what the model itself writes after that word, such as the end of a call. All
that follows in the whole prompt is the *join*: the end of the turn, the new turns, and the next
reply's header. It keeps the ids that it has in that prompt, so a client's text is still text.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from callgate_parsers.core.comparison import common_prefix_length
from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, Turn

_MARK = "Qzreplyendshere"
_MARKED_ARGUMENTS = json.dumps({"qzkey": _MARK})
_OTHER_ARGUMENTS = json.dumps({"qzkey": "Qzvalue"})
_CLOSING_TAG_AT_END = re.compile(rb"</[^<>]+>\Z")

Encode = Callable[[Conversation], Ids]


class Join(NamedTuple):
    """What follows a reply in a prompt."""

    split_token: bytes  # The rest of a token that begins within the reply, if there is one.
    ids: Ids
    closes_turn: bool  # Whether it begins by ending the reply's turn. Some templates do not.


class JoinFinder:
    """Finds joins in the prompts of one model."""

    def __init__(self, analysis: TemplateAnalysis, pieces: Mapping[int, bytes]) -> None:
        self._pieces = pieces
        self._shows_one_call_only = analysis.shows_one_call_only
        # A model writes on to an end token, past any other tag that the template ends a turn with.
        self._kinds_of_stop = [
            [stop.encode() for stop in stops if stop]
            for stops in (analysis.end_tokens, analysis.stops)
        ]

    def find(
        self, conversation: Conversation, index: int, encode: Encode, unclosed: bytes = b""
    ) -> Join | None:
        """What follows the reply at this index of the turns, or None if that cannot be told.

        `unclosed` is the end of a reply that was stopped within the markup that closes its calls.
        The join then begins with the rest of that.
        """
        turns = conversation.turns
        if _answers_an_earlier_call(turns, index):
            return None  # That result may be moved to its call, and so to before the join.
        stand_in = self._stand_in(turns[index])
        ids = encode(replace(conversation, turns=[*turns[:index], stand_in, *turns[index + 1 :]]))
        alone = replace(
            conversation,
            turns=[Turn("user", "Qzquestion"), stand_in],
            add_generation_prompt=False,
            continue_final_message=False,
        )
        in_prompt, when_alone = self._after_mark(ids), self._after_mark(encode(alone))
        if in_prompt is None or when_alone is None:
            return None
        for stop in self._places_of_stop(when_alone):
            start = _end_of(when_alone[:stop].rstrip(), in_prompt)
            if start is not None and unclosed:
                start = _end_of_written_part(in_prompt[:start], unclosed)
            if start is not None:
                split_token, last_ids = self._last_bytes(ids, len(in_prompt) - start)
                return Join(split_token, last_ids, closes_turn=stop is not None)
        return None

    def spell(self, ids: Ids) -> bytes:
        return b"".join(map(self._pieces.__getitem__, ids))

    def _stand_in(self, reply: Turn) -> Turn:
        """The calls keep their names and ids, which templates write beside the results."""
        reasoning = reply.reasoning and "Qzthought"  # Whether there is any can shape later turns.
        if not reply.calls:
            return Turn("assistant", _MARK, reasoning)
        *others, last = reply.calls[-1:] if self._shows_one_call_only else reply.calls
        calls = [replace(call, arguments=_OTHER_ARGUMENTS) for call in others]
        calls.append(replace(last, arguments=_MARKED_ARGUMENTS))
        return Turn("assistant", reasoning=reasoning, calls=tuple(calls))

    def _after_mark(self, ids: Ids) -> bytes | None:
        parts = self.spell(ids).split(_MARK.encode(), 2)
        return parts[1] if len(parts) == 2 else None

    def _places_of_stop(self, text: bytes) -> list[int | None]:
        """Where the model may stop writing this text, the likeliest first. None is its end."""
        places = [
            [text.find(stop) for stop in kind if stop in text] for kind in self._kinds_of_stop
        ]
        return [min(of_kind) for of_kind in places if of_kind] or [None]

    def _last_bytes(self, ids: Ids, count: int) -> tuple[bytes, Ids]:
        """The last `count` bytes, as the end of a token and the whole tokens after it."""
        start = len(ids)
        while len(self._pieces[ids[start - 1]]) <= count:
            start -= 1
            count -= len(self._pieces[ids[start]])
        return self._pieces[ids[start - 1]][-count:] if count else b"", ids[start:]


def _end_of(reply_ending: bytes, text: bytes) -> int | None:
    """Where in the text the reply ends, given how it ends when the model writes it."""
    if text.startswith(reply_ending):
        return len(reply_ending)
    # Some templates add to a past call, such as its id. It then still ends with the same tag.
    last_tag = _CLOSING_TAG_AT_END.search(reply_ending)
    return text.index(last_tag[0]) + len(last_tag[0]) if last_tag and last_tag[0] in text else None


def _end_of_written_part(reply_ending: bytes, written: bytes) -> int | None:
    """How much of the ending is in the written text, judged by where the two are most alike."""
    backwards = written.rstrip()[::-1]
    likeness, end = max(
        (common_prefix_length(reply_ending[:end][::-1], backwards), end)
        for end in range(len(reply_ending) + 1)
    )
    space = written[len(backwards) :]
    return end + common_prefix_length(reply_ending[end:], space) if likeness else None


def _answers_an_earlier_call(turns: list[Turn], index: int) -> bool:
    earlier_ids = {call.id for turn in turns[:index] for call in turn.calls}
    earlier_ids -= {call.id for call in turns[index].calls}
    return any(turn.call_id in earlier_ids for turn in turns[index + 1 :])
