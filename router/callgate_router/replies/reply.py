"""A request in flight: its generations in the engine."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Self

from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Emit, Engine, Output
from callgate_router.errors import RequestError, parser_failure
from callgate_router.events import ReplyEvent, Usage
from callgate_router.replies.attempts import Attempts
from callgate_router.replies.choice import Choice
from callgate_router.ticket import Ticket

logger = logging.getLogger(__name__)

Listener = Callable[[int, list[ReplyEvent]], None]
"""Takes the index of a choice, and the events of one of its steps."""

_running: set[asyncio.Task[None]] = set()  # The event loop holds tasks only weakly.


class Reply:
    """Nothing happens until it is entered. That claims the quota, builds the prompts, and waits until the engine has
    admitted every choice. Leaving aborts those that still run, and settles the account.

    An output goes from the engine's socket to the listener in one call, with no task or queue in between.
    """

    def __init__(
        self, build: Callable[[], Awaitable[list[Choice]]], n: int, engine: Engine, config: ModelConfig, ticket: Ticket
    ) -> None:
        self.choices: list[Choice] = []
        self.unfinished = 1
        self.ticket = ticket
        self._build = build
        self._n = n
        self._engine = engine
        self._config = config
        self._attempts: list[Attempts] = []
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._unadmitted: set[int] = set()
        self._listener: Listener | None = None
        self._early: list[tuple[int, Output]] = []  # What came before there was a listener.
        self._error: RequestError | None = None
        self._waiter: asyncio.Future[None] | None = None

    async def __aenter__(self) -> Self:
        try:
            await self.ticket.open()
            self.choices = await self._build()
            self._attempts = list(map(Attempts, self.choices))
            await self.ticket.prompt_is_ready(self.usage.prompt_tokens)
            self._start()
            while self._unadmitted:
                await self._wait()
        except BaseException as error:
            await self.__aexit__(type(error), error)
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, *_: object) -> None:
        self._listener = None
        for task in self._tasks.values():
            task.cancel()
        if isinstance(error, Exception):
            self._error = error if isinstance(error, RequestError) else RequestError("The router failed.", status=500)
            self._error.headers |= self.ticket.headers
            self._error.model = self._config.name
        calls = [outcome for choice in self.choices for outcome in choice.call_outcomes]
        await self.ticket.close(self.usage, calls, not self.unfinished, self._error)

    async def follow(self, listener: Listener) -> None:
        """Returns when every choice has finished."""
        self._listener = listener
        for index, output in self._early:
            self._advance(index, output)
        self._early.clear()
        while self.unfinished:
            await self._wait()

    async def whole(self) -> list[list[ReplyEvent]]:
        """Enter, and gather the events of each choice."""
        async with self:
            choices: list[list[ReplyEvent]] = [[] for _ in self.choices]
            await self.follow(lambda index, events: choices[index].extend(events))
        return choices

    @property
    def usage(self) -> Usage:
        """A choice that did not finish counts all that was generated for it."""
        firsts = self.choices[:: self._n]  # A prompt counts once, however many choices it has.
        pairs = zip(self.choices, self._attempts, strict=True)
        return Usage(
            sum(len(choice.generation.prompt) for choice in firsts),
            sum(choice.cached_tokens for choice in firsts),
            sum(choice.output_tokens if choice.finish else len(attempts.tokens) for choice, attempts in pairs),
            sum(choice.reasoning_tokens for choice in self.choices),
        )

    def _start(self) -> None:
        self.unfinished = len(self.choices)
        self._unadmitted = set(range(len(self.choices)))
        for index, attempts in enumerate(self._attempts):
            task = self._tasks[index] = asyncio.create_task(self._generate(attempts, partial(self._receive, index)))
            _running.add(task)
            task.add_done_callback(_running.discard)

    def _advance(self, index: int, output: Output) -> None:
        choice = self.choices[index]
        if choice.finish or not self._listener:
            return
        try:
            self._listener(index, choice.advance(output))
        except Exception as error:
            self._listener = None
            self._fail(error if isinstance(error, RequestError) else parser_failure(error))
        else:
            if choice.finish:
                self._finished(index)

    def _finished(self, index: int) -> None:
        self.unfinished -= 1
        if task := self._tasks.pop(index, None):
            task.cancel()  # The router ended the choice, as at a stop string.
        self._wake()

    async def _generate(self, attempts: Attempts, emit: Emit) -> None:
        try:
            await attempts.run(self._engine, self._config, emit, self.ticket.series.resumed.inc)
        except RequestError as error:
            self._fail(error)
        except Exception:
            logger.exception("The engine failed.")
            self._fail(RequestError("The engine failed.", status=500))

    def _receive(self, index: int, output: Output) -> None:
        if output.tokens or output.finish:
            self.ticket.step(index, len(output.tokens))
            if output.finish:
                self._tasks.pop(index, None)  # It is about to return, and cancelling it would cost a message.
            if self._listener:
                self._advance(index, output)
            else:
                self._early.append((index, output))
        elif output.started_on:
            self.ticket.started_on(output.started_on)
        elif index in self._unadmitted:
            self._unadmitted.remove(index)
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
