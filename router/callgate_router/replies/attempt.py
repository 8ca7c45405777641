"""A request on one model: its generations, and the listener that gets their events."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.core.engine import Emit
from callgate_router.core.errors import RequestError, parser_failure
from callgate_router.core.events import Usage
from callgate_router.models.served_model import ModelVersion
from callgate_router.replies.calls import check_schemas
from callgate_router.replies.choice import Choice
from callgate_router.replies.choice_run import ChoiceRun, Listener
from callgate_router.replies.retries import RetriedGeneration

logger = logging.getLogger(__name__)

_LABELLING_CPU_S = 0.25  # For checking all of a reply's calls, only to record how they went.


class Attempt:
    """One request's choices, running on one version of a model."""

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
        self._runs: list[ChoiceRun] = []
        self._unadmitted: set[int] = set()
        self._unfinished = 1  # Counts choices. Until they are built, it must not read as finished.
        self._has_given_up = False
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
            run = ChoiceRun(index, choices[index], self._accounting, owner=self)
            run.start(self._generate(generation, run.receive))
            self._runs.append(run)
        while self._unadmitted:
            await self._wait()

    def stop(self) -> None:
        """Abort the choices that still run."""
        for run in self._runs:
            run.stop()
        # The runs refer to this attempt, and so does an error's traceback. Those cycles would keep
        # the prompt in memory until a full garbage collection, and those are rare.
        self._runs.clear()
        self.error = None

    async def follow(self, listener: Listener) -> None:
        """Give every event to the listener, and return when all choices have finished."""
        for run in self._runs:
            if not self._has_given_up:
                run.set_listener(listener)
        while self._unfinished:
            await self._wait()

    def fail(self, error: RequestError) -> None:
        """End the attempt with this error, unless it has one already."""
        self.error = self.error or error
        self._wake()

    def give_up(self, error: Exception) -> None:
        """Fail, and pass on no more events."""
        self._has_given_up = True
        for run in self._runs:
            run.set_listener(None)
        self.fail(error if isinstance(error, RequestError) else parser_failure(error))

    def note_admitted(self, index: int) -> None:
        self._unadmitted.discard(index)
        self._wake()

    def note_finished(self) -> None:
        self._unfinished -= 1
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

    async def _generate(self, generation: RetriedGeneration, emit: Emit) -> None:
        window = self._version.input_window
        try:
            async with window.place(self._accounting.tenant.lane) if window else nullcontext():
                await generation.run(
                    engine=self._version.engine,
                    config=self.model.config,
                    emit=emit,
                    series=self._accounting.series,
                    should_give_up=partial(self._should_give_up, self._version),
                )
        except RequestError as error:
            self.fail(error)
        except Exception:
            logger.exception("The engine failed.")
            self.fail(RequestError("The engine failed.", status=500))

    def _wait(self) -> asyncio.Future[None]:
        """A future that is done at the next change of state. Raises after a failure."""
        if self.error:
            raise self.error
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
