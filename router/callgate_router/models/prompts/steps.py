"""Finding a conversation's prompt from the prompt that it had one step earlier.

A *step* is a reply with what follows it, such as a call and its result. An *excerpt* has only a
conversation's opening and its last two steps. If a step changes only the end of an excerpt's
prompt, and the whole prompt ends in the same way, then it changes the whole prompt alike:

    the earlier prompt      [opening][many steps][two steps]
    its excerpt             [opening]            [two steps]
    the excerpt, one later  [opening]            [two steps][new step]
    the new prompt          [opening][many steps][two steps][new step]

With only one step, whatever the excerpt lacked at its start would pass for part of the many.

This does not hold for a template that rewrites what lies between, as many do with reasoning after a
new question. `step_proof.py` finds those with probes, and `Step.is_like_the_probes` admits only
steps for which the probes can speak.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from callgate_parsers.core.comparison import common_prefix_length
from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, Turn
from callgate_router.models.prompts.image_marks import IMAGE_MARK

Rendered = TypeVar("Rendered", str, Ids)
StepKind = tuple[str, ...]
"""The roles in a step, in order. Any number of results in a row count as one."""

CALL: StepKind = ("assistant", "tool")
ANSWER: StepKind = ("assistant", "user")
_PROBED_KINDS = (CALL, ANSWER, (*CALL, "user"), (*CALL, "system"))


class Step(NamedTuple):
    """A conversation's last step, which begins at the turn `start`."""

    conversation: Conversation
    start: int

    @property
    def turns(self) -> list[Turn]:
        return self.conversation.turns[self.start :]

    @property
    def kind(self) -> StepKind:
        roles = [turn.role for turn in self.turns]
        pairs = pairwise(["", *roles])
        return tuple(role for before, role in pairs if not before == role == "tool")

    @property
    def previous(self) -> "Step":
        turns = self.conversation.turns[: self.start]
        return last_step(replace(self.conversation, turns=turns))

    @property
    def is_like_the_probes(self) -> bool:
        turns, previous = self.conversation.turns, self.previous
        opening = turns[: _end_of_opening(turns)]
        return (
            self.kind in _PROBED_KINDS
            and previous.kind in _PROBED_KINDS
            and previous.previous.kind in _PROBED_KINDS
            and [turn.role for turn in opening[-1:]] == ["user"]
            # Whether reasoning is shown can depend on any earlier turn. The previous step's is in
            # both the excerpt and the whole prompt, which shows that the two agree on that.
            and (bool(previous.turns[0].reasoning) or not self.turns[0].reasoning)
            and self._stands_alone
        )

    @property
    def _stands_alone(self) -> bool:
        """Whether it has nothing that a template would look up or count in earlier turns."""
        earlier = self.conversation.turns[: self.start]
        earlier_ids = {turn.call_id for turn in earlier}
        earlier_ids.update(call.id for turn in earlier for call in turn.calls)
        called = {call.id for turn in self.turns for call in turn.calls}
        answered = {turn.call_id for turn in self.turns if turn.role == "tool"}
        has_images = any(IMAGE_MARK in turn.content for turn in self.turns)
        return called == answered and called.isdisjoint(earlier_ids) and not has_images


def last_step(conversation: Conversation) -> Step:
    return Step(conversation, _start_of_last_step(conversation.turns))


def add_step(
    earlier: Rendered,
    step: Step,
    render: Callable[[Conversation], Rendered | None],
    is_firm: Callable[[Rendered], bool] = bool,
) -> Rendered | None:
    """Return the prompt with the step, given the one without. None: the excerpt cannot tell.

    `is_firm` gets what stays of the excerpt's steps, and says if that is enough to go by. For
    text, anything is. Ids must have a place from which the tokenizer starts anew.
    """
    turns = step.conversation.turns
    excerpt = turns[: _end_of_opening(turns)] + turns[step.previous.previous.start : step.start]
    before = render(replace(step.conversation, turns=excerpt))
    if not before:
        return None
    shared_ending = common_prefix_length(before[::-1], earlier[-len(before) :][::-1])
    ending_start = len(before) - shared_ending
    if before[:ending_start] != earlier[:ending_start]:
        return None
    after = render(replace(step.conversation, turns=excerpt + step.turns))
    if not after:
        return None
    unchanged = common_prefix_length(before, after)
    if not is_firm(before[ending_start:unchanged]):
        return None
    return earlier[: len(earlier) - len(before) + unchanged] + after[unchanged:]


def _end_of_opening(turns: list[Turn]) -> int:
    return next((index for index, turn in enumerate(turns) if turn.role == "assistant"), 0)


def _start_of_last_step(turns: list[Turn]) -> int:
    """With no reply at all, this is 0."""
    start = len(turns)
    while start and turns[start - 1].role != "assistant":
        start -= 1
    while start and turns[start - 1].role == "assistant":
        start -= 1
    return start
