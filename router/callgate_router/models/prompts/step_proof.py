"""Proving that a kind of step leaves a prompt's earlier steps as they are. See `steps.py`."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Literal, NamedTuple

from msgspec.structs import replace

from callgate_parsers.derive.probes import FIRST, QUESTION, THOUGHT, TWO_CALL_REPLY
from callgate_router.core.request import Conversation, PastCall, Turn
from callgate_router.models.prompts.steps import ANSWER, CALL, StepKind, add_step, last_step

Reshape = Callable[[Conversation], Conversation]
Render = Callable[[Conversation], str | None]

_NOTE_ROLES: tuple[Literal["user", "system"], ...] = ("user", "system")


class _Shape(NamedTuple):
    """What a made-up step has in it."""

    kind: StepKind
    reasons: bool = False
    has_text: bool = False
    call_count: int = 1
    # Whether its texts are those of other steps. Some templates find the last question by equality.
    repeats: bool = False


# Each is followed by plain steps, so that an excerpt shows nothing of it.
_EARLIER_STEPS = (
    [_Shape(CALL, reasons=True)] * 2,
    [_Shape(ANSWER, reasons=True), _Shape(CALL, reasons=True)],
    [_Shape(CALL, call_count=2), _Shape(CALL, has_text=True)],
    [_Shape(ANSWER, repeats=True), _Shape(CALL, repeats=True)],
)
_LONG_HISTORY_STEPS = 48  # For a template that keeps or shortens only its latest messages.


def is_step_proven(
    kind: StepKind, settings: Conversation, reshape: Reshape, render: Render
) -> bool:
    """Whether `add_step` gives the template's own prompt after such a step.

    `settings` has the tools and the variables to prove it for. Its turns are not used.
    """
    tools = [dict(tool) for tool in TWO_CALL_REPLY.tools] if settings.tools else []

    def conversation(shapes: list[_Shape]) -> Conversation:
        steps = [turn for number, shape in enumerate(shapes) for turn in _turns(number, shape)]
        turns = [Turn("system", "Qzrules"), Turn("user", QUESTION), *steps]
        return reshape(replace(settings, turns=turns, tools=tools))

    def are_added_rightly(history: list[_Shape], new_steps: list[_Shape]) -> bool:
        before = conversation(history)
        earlier = render(before)
        steps = [last_step(conversation([*history, shape])) for shape in new_steps]
        # Nothing is added to a history that the template refuses, or that reshaping has changed.
        return not earlier or all(
            add_step(earlier, step, render) == render(step.conversation)
            for step in steps
            if step.conversation.turns[: step.start] == before.turns
        )

    plain = _Shape(kind)
    if not render(conversation([plain] * 2)):
        return False
    new_steps = [
        _Shape(kind, repeats=True),
        _Shape(kind, reasons=True),
        _Shape(kind, has_text=True, call_count=2),
    ]
    return are_added_rightly([plain] * _LONG_HISTORY_STEPS, [plain]) and all(
        are_added_rightly(earlier + [_Shape(last_kind, repeats=True)] * 2, new_steps)
        for earlier, last_kind in product(_EARLIER_STEPS, (CALL, ANSWER))
    )


def _turns(number: int, shape: _Shape) -> Iterator[Turn]:
    call_count = shape.call_count if "tool" in shape.kind else 0
    ids = [f"call{number:03}{index:02}" for index in range(call_count)]
    label = "again" if shape.repeats else number
    yield Turn(
        role="assistant",
        content=f"Qztext {label}" if shape.has_text or not ids else "",
        reasoning=f"{THOUGHT} {label}" if shape.reasons else "",
        calls=tuple(PastCall(id, FIRST.name, f'{{"qzkey": "{id}"}}') for id in ids),
    )
    yield from (Turn("tool", f"Qzresult {label}", call_id=id) for id in ids)
    yield from (Turn(role, f"Qznote {label}") for role in _NOTE_ROLES if role in shape.kind)
