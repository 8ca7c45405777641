"""One running choice: from an engine's updates to the listener's events."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Protocol

from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.core.engine import Admitted, Finished, Output, Pooled, Started, Tokens, Update
from callgate_router.core.events import ReplyEvent
from callgate_router.replies.choice import Choice

Listener = Callable[[int, list[ReplyEvent]], None]
"""Takes the index of a choice, and the events of one of its steps."""

_running_tasks: set[asyncio.Task[None]] = set()  # The event loop holds tasks only weakly.


class Owner(Protocol):
    """What a run tells the attempt that it is part of."""

    def note_admitted(self, index: int) -> None: ...

    def note_finished(self) -> None: ...

    def give_up(self, error: Exception) -> None: ...


class ChoiceRun:
    """Outputs wait here until there is a listener, and while the choice `needs_check`.

    Otherwise a token goes from the engine's socket to the listener in one chain of plain calls,
    with no task or queue in between.
    """

    __slots__ = (
        "_accounting", "_checking", "_choice", "_generating", "_held_outputs", "_index",
        "_listener", "_meter", "_owner",
    )  # fmt: skip

    def __init__(
        self, index: int, choice: Choice, accounting: RequestAccounting, owner: Owner
    ) -> None:
        self._index = index
        self._choice = choice
        self._accounting = accounting
        self._meter = accounting.new_step_meter()
        self._owner = owner
        self._listener: Listener | None = None
        self._held_outputs: list[Output] = []
        self._generating: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[None] | None = None

    def start(self, generating: Coroutine[None, None, None]) -> None:
        """`generating` must give its updates to `receive`."""
        self._generating = _start_task(generating)

    def stop(self) -> None:
        """Abort the choice if it still runs."""
        self._listener = None
        for task in filter(None, (self._generating, self._checking)):
            task.cancel()
        self._generating = self._checking = None

    def set_listener(self, listener: Listener | None) -> None:
        self._listener = listener
        self._release_held_outputs()

    def receive(self, update: Update) -> None:
        if type(update) is Tokens:
            self._meter.step(len(update.ids))
        elif type(update) is Finished:
            self._meter.step(len(update.ids))
            self._generating = None  # It is about to return. Cancelling would send an abort.
        elif isinstance(update, Pooled):
            self._accounting.series.pooled_inputs.inc()
            self._generating = None
        elif isinstance(update, Started):
            self._accounting.started_on(update.replica, update.block_tokens)
            return
        elif isinstance(update, Admitted):
            self._owner.note_admitted(self._index)
            return
        self._advance(update)

    def _advance(self, output: Output) -> None:
        choice = self._choice
        if choice.finish:
            return
        if choice.needs_check or not self._listener:
            self._held_outputs.append(output)
            return
        try:
            events = choice.advance(output)
            if choice.needs_check:
                self._checking = _start_task(self._check(events))
                return
            self._listener(self._index, events)
        except Exception as error:
            self._owner.give_up(error)
        else:
            if choice.finish:
                self._finish()

    async def _check(self, events: list[ReplyEvent]) -> None:
        try:
            events = await self._choice.check(events, self._accounting.tenant.lane)
            if self._listener:
                self._listener(self._index, events)
        except Exception as error:
            self._owner.give_up(error)
        else:
            if self._choice.finish:
                self._finish()
            self._release_held_outputs()

    def _release_held_outputs(self) -> None:
        outputs, self._held_outputs = self._held_outputs, []
        for output in outputs:
            self._advance(output)

    def _finish(self) -> None:
        if self._generating:  # The router ended the choice before the engine, as at a stop string.
            self._generating.cancel()
            self._generating = None
        self._owner.note_finished()


def _start_task(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    _running_tasks.add(task)
    task.add_done_callback(_running_tasks.discard)
    return task
