"""A request in flight: its generations in the engine, and the outputs that wait to be read."""

import asyncio
import logging
import time
from functools import partial
from typing import Self

from callgate_router.engine import ADMITTED, Engine, Output
from callgate_router.errors import RequestError, parser_failure
from callgate_router.events import ReplyEvent, Usage
from callgate_router.metrics import ModelMetrics
from callgate_router.replies.choice import Choice

logger = logging.getLogger(__name__)

Batch = list[tuple[int, list[ReplyEvent]]]
"""Events, by the index of their choice."""

_running: set[asyncio.Task[None]] = set()  # The event loop holds tasks only weakly.


class Reply:
    """Entering waits until the engine has admitted every choice. Leaving aborts those that still run.

    The engine never waits for the reader. Outputs queue here, at most one for each token allowed.
    """

    def __init__(self, engine: Engine, choices: list[Choice], n: int, metrics: ModelMetrics) -> None:
        self.choices = choices
        self.unfinished = len(choices)
        self._engine = engine
        self._n = n
        self._metrics = metrics
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._unadmitted = set(range(len(choices)))
        self._outputs: list[tuple[int, Output]] = []
        self._error: RequestError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._started: float | None = time.monotonic()  # None after the first token.

    async def __aenter__(self) -> Self:
        self._metrics.running.inc()
        for index in range(len(self.choices)):
            task = self._tasks[index] = asyncio.create_task(self._generate(index))
            _running.add(task)
            task.add_done_callback(_running.discard)
        try:
            while self._unadmitted:
                await self._wait()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks.values():
            task.cancel()
        self._metrics.running.dec()
        if self._error:
            self._metrics.count_error(self._error)
        else:
            self._metrics.count("cancelled" if self.unfinished else "ok")
        if not self._unadmitted:
            self._metrics.count_usage(self.usage)

    async def read(self) -> Batch:
        """The events of all the tokens that are waiting."""
        while not self._outputs:
            await self._wait()
        if self._started:
            self._metrics.first_token.observe(time.monotonic() - self._started)
            self._started = None
        outputs, self._outputs = self._outputs, []
        batch = []
        for index, output in outputs:
            choice = self.choices[index]
            if not choice.finish:
                batch.append((index, self._advance(choice, output)))
                if choice.finish:
                    self._finished(index)
        return batch

    async def whole(self) -> list[list[ReplyEvent]]:
        """Enter, and gather the events of each choice."""
        choices: list[list[ReplyEvent]] = [[] for _ in self.choices]
        async with self:
            while self.unfinished:
                for index, events in await self.read():
                    choices[index] += events
        return choices

    @property
    def usage(self) -> Usage:
        firsts = self.choices[:: self._n]  # A prompt counts once, however many choices it has.
        return Usage(
            sum(len(choice.generation.prompt) for choice in firsts),
            sum(choice.cached_tokens for choice in firsts),
            sum(choice.output_tokens for choice in self.choices),
        )

    def _advance(self, choice: Choice, output: Output) -> list[ReplyEvent]:
        try:
            return choice.advance(output)
        except Exception as error:
            self._error = parser_failure(error)
            raise self._error from None

    def _finished(self, index: int) -> None:
        self.unfinished -= 1
        if task := self._tasks.pop(index, None):
            task.cancel()  # The router ended the choice, as at a stop string.

    async def _generate(self, index: int) -> None:
        try:
            await self._engine.generate(self.choices[index].generation, partial(self._receive, index))
        except RequestError as error:
            self._fail(error)
        except Exception:
            logger.exception("The engine failed.")
            self._fail(RequestError("The engine failed.", status=500))

    def _receive(self, index: int, output: Output) -> None:
        if output.finish:
            self._tasks.pop(index, None)  # It is about to return, and cancelling it would cost a message.
        if self._unadmitted and output == ADMITTED:
            self._unadmitted.discard(index)
        else:
            self._outputs.append((index, output))
        self._wake()

    def _fail(self, error: RequestError) -> None:
        self._error = self._error or error
        self._wake()

    def _wait(self) -> asyncio.Future[None]:
        if self._error:
            raise self._error
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
