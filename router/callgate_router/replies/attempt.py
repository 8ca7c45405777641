"""A request on one model: its generations, and the listener that gets their events."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from functools import partial

from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.core.engine import Admitted, Finished, Output, Pooled, Started, Tokens, Update
from callgate_router.core.errors import RequestError, parser_failure
from callgate_router.core.events import ReplyEvent, Usage
from callgate_router.models.served_model import ModelVersion
from callgate_router.replies.calls import check_schemas
from callgate_router.replies.choice import Choice
from callgate_router.replies.retries import RetriedGeneration

logger = logging.getLogger(__name__)

Listener = Callable[[int, list[ReplyEvent]], None]
"""Takes the index of a choice, and the events of one of its steps."""

_LABELLING_CPU_S = 0.25  # For checking all of a reply's calls, only to record how they went.

_running_tasks: set[asyncio.Task[None]] = set()  # The event loop holds tasks only weakly.


class Attempt:
    """One request's choices, running on one version of a model.

    For speed, tokens go from the engine's socket to the listener in one chain of plain calls, with
    no task or queue in between. The one exception is a choice that `needs_check`: its outputs wait
    until the sandbox has answered.
    """

    def __init__(
        self,
        version: ModelVersion,
        choices_per_prompt: int,
        accounting: RequestAccounting,
        should_give_up: Callable[[ModelVersion], bool],
    ) -> None:
        """`should_give_up` says whether to raise `NoReplica`, rather than wait for a replica."""
        self.choices: list[Choice] = []
        self.error: RequestError | None = None
        self.model = version.model
        self.generations: list[RetriedGeneration] = []
        self._version = version
        self._choices_per_prompt = choices_per_prompt
        self._accounting = accounting
        self._should_give_up = should_give_up
        self._tasks: dict[int, asyncio.Task[None]] = {}  # By the index of the choice.
        self._checks: dict[int, asyncio.Task[None]] = {}
        self._held_outputs: defaultdict[int, list[Output]] = defaultdict(list)
        self._unadmitted: set[int] = set()
        self._unfinished = 1  # Counts choices. Until they are built, it must not read as finished.
        self._listener: Listener | None = None
        self._waiter: asyncio.Future[None] | None = None

    @property
    def is_finished(self) -> bool:
        return not self._unfinished

    async def start(self, choices: list[Choice]) -> None:
        """Charge the prompts, and wait until the engine has admitted every choice."""
        self.choices = choices
        self.generations = [RetriedGeneration(choice) for choice in choices]
        await self._accounting.prompt_is_ready(lambda: self.usage, self.model.config.price)
        self._unfinished = len(choices)
        self._unadmitted = set(range(len(choices)))
        if window := self._version.input_window:
            window.check_room(self._accounting.tenant.lane, len(choices))
        for index, generation in enumerate(self.generations):
            self._tasks[index] = _start_task(self._generate(index, generation))
        while self._unadmitted:
            await self._wait()

    def stop(self) -> None:
        """Abort the choices that still run."""
        self._listener = None
        for task in (*self._tasks.values(), *self._checks.values()):
            task.cancel()
        # A failed task or an error refers to this attempt through its traceback. That cycle would
        # keep the prompt in memory until a full garbage collection, and those are rare.
        self._tasks.clear()
        self._checks.clear()
        self.error = None

    async def follow(self, listener: Listener) -> None:
        """Give every event to the listener, and return when all choices have finished."""
        self._listener = listener
        for index in list(self._held_outputs):
            self._release_held_outputs(index)
        while self._unfinished:
            await self._wait()

    def fail(self, error: RequestError) -> None:
        """End the attempt with this error, unless it has one already."""
        self.error = self.error or error
        self._wake()

    @property
    def usage(self) -> Usage:
        """The tokens used so far.

        A prompt counts once, however many choices it has. A choice that did not finish counts all
        that was generated for it.
        """
        one_for_each_prompt = self.choices[:: self._choices_per_prompt]
        output_tokens = sum(
            choice.output_tokens if choice.finish else len(generation.tokens)
            for choice, generation in zip(self.choices, self.generations, strict=True)
        )
        return Usage(
            prompt_tokens=sum(len(choice.generation.prompt) for choice in one_for_each_prompt),
            cached_tokens=sum(choice.cached_tokens for choice in one_for_each_prompt),
            output_tokens=output_tokens,
            reasoning_tokens=sum(choice.reasoning_tokens for choice in self.choices),
        )

    async def record_choices(self, may_wait: bool) -> None:
        """Record how the finished choices and their calls went."""
        finished = [choice for choice in self.choices if choice.finish]
        calls = [call for choice in finished for call in choice.calls.calls]
        try:
            if calls and may_wait:
                await check_schemas(calls, self._accounting.tenant.lane, _LABELLING_CPU_S)
        except Exception:
            logger.exception("The calls could not be checked for the record.")
        finally:
            for choice in finished:
                assert choice.finish
                self._accounting.choice_finished(choice.finish, choice.call_outcomes)

    async def _generate(self, index: int, generation: RetriedGeneration) -> None:
        window = self._version.input_window
        try:
            async with window.place(self._accounting.tenant.lane) if window else nullcontext():
                await generation.run(
                    engine=self._version.engine,
                    config=self.model.config,
                    emit=partial(self._receive, index),
                    series=self._accounting.series,
                    should_give_up=partial(self._should_give_up, self._version),
                )
        except RequestError as error:
            self.fail(error)
        except Exception:
            logger.exception("The engine failed.")
            self.fail(RequestError("The engine failed.", status=500))

    def _receive(self, index: int, update: Update) -> None:
        if type(update) is Tokens:
            self._accounting.step(index, len(update.ids))
        elif type(update) is Finished:
            self._accounting.step(index, len(update.ids))
            self._tasks.pop(index, None)  # It is about to return. Cancelling would send an abort.
        elif isinstance(update, Pooled):
            self._accounting.series.pooled_inputs.inc()
            self._tasks.pop(index, None)
        elif isinstance(update, Started):
            self._accounting.started_on(update.replica, update.block_tokens)
            return
        elif isinstance(update, Admitted):
            self._unadmitted.discard(index)
            self._wake()
            return
        self._advance(index, update)

    def _advance(self, index: int, output: Output) -> None:
        choice = self.choices[index]
        if choice.finish:
            return
        if choice.needs_check or not self._listener:
            self._held_outputs[index].append(output)
            return
        try:
            events = choice.advance(output)
            if choice.needs_check:
                self._checks[index] = _start_task(self._check(index, events))
                return
            self._listener(index, events)
        except Exception as error:
            self._give_up(error)
        else:
            if choice.finish:
                self._finish_choice(index)

    async def _check(self, index: int, events: list[ReplyEvent]) -> None:
        choice = self.choices[index]
        try:
            events = await choice.check(events)
            if self._listener:
                self._listener(index, events)
        except Exception as error:
            self._give_up(error)
        else:
            if choice.finish:
                self._finish_choice(index)
            self._release_held_outputs(index)

    def _release_held_outputs(self, index: int) -> None:
        for output in self._held_outputs.pop(index, ()):
            self._advance(index, output)

    def _give_up(self, error: Exception) -> None:
        self._listener = None
        self.fail(error if isinstance(error, RequestError) else parser_failure(error))

    def _finish_choice(self, index: int) -> None:
        self._unfinished -= 1
        if task := self._tasks.pop(index, None):
            task.cancel()  # The router ended the choice before the engine, as at a stop string.
        self._wake()

    def _wait(self) -> asyncio.Future[None]:
        """A future that is done at the next change of state. Raises after a failure."""
        if self.error:
            raise self.error
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


def _start_task(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    _running_tasks.add(task)
    task.add_done_callback(_running_tasks.discard)
    return task
