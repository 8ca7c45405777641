"""The reply to a request, from the first model that can give it."""

import asyncio
from collections import defaultdict
from typing import Self

from callgate_router.accounting.endings import FINISHED, ending_of
from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.core.errors import RequestError, too_large
from callgate_router.core.events import ReplyEvent, Usage
from callgate_router.core.request import Request
from callgate_router.replies.attempt import Attempt
from callgate_router.replies.candidates import Candidates
from callgate_router.replies.capturing import capture_of
from callgate_router.replies.choice import Choice
from callgate_router.replies.choice_run import Listener
from callgate_router.replies.event_log import EventLog
from callgate_router.replies.preparation import Preparation

MAX_WHOLE_REPLY_BYTES = 32 * 2**20


class Reply:
    """The reply to one request, used as `async with reply: await reply.follow(listener)`.

    Entering claims the quota, and tries the candidates until one has admitted every choice. Leaving
    aborts the choices that still run, and records the request.
    """

    def __init__(
        self,
        request: Request,
        candidates: Candidates,
        preparation: Preparation,
        accounting: RequestAccounting,
    ) -> None:
        self.accounting = accounting
        self._candidates = candidates
        self._preparation = preparation
        self._request = request
        self._attempt: Attempt | None = None

    async def __aenter__(self) -> Self:
        try:
            await self.accounting.open()
            await self._start_next_attempt()
        except BaseException as error:
            await self.__aexit__(type(error), error)
            raise
        return self

    async def __aexit__(self, error_class: object, error: BaseException | None, *_: object) -> None:
        self._candidates.forget_refusals()
        attempt = self._attempt
        if not attempt:
            await self.accounting.close(ending_of(error))
            return
        ending = FINISHED if attempt.is_finished else ending_of(attempt.error or error)
        attempt.stop()
        try:
            await attempt.record_choices(may_wait=not isinstance(error, asyncio.CancelledError))
            if self.accounting.tenant.capture and attempt.choices:
                self.accounting.capture = capture_of(self._request, attempt)
            await self._preparation.conclude(attempt)
        finally:
            await self.accounting.close(ending, attempt.usage)

    @property
    def choices(self) -> list[Choice]:
        return self._admitted.choices

    @property
    def usage(self) -> Usage:
        return self._preparation.usage_of(self._admitted)

    async def follow(self, listener: Listener) -> None:
        """Give every event to the listener. The client sees them, so the model is now settled."""
        self._candidates.is_settled = True
        await self._admitted.follow(listener)

    async def all_events(self) -> list[list[ReplyEvent]]:
        """Run the reply from start to end, and give the events of each choice.

        The client has seen nothing before the end, so another model may still start over.
        """
        async with self:
            while True:
                try:
                    return await _collect_events(self._admitted)
                except RequestError as error:
                    if not self._abandon_attempt(error):
                        raise
                await self._start_next_attempt()

    def fail(self, error: RequestError) -> None:
        """End the reply with this error, unless it has one already."""
        if self._attempt:
            self._attempt.fail(error)

    @property
    def _admitted(self) -> Attempt:
        assert self._attempt, "`async with` comes first"
        return self._attempt

    async def _start_next_attempt(self) -> None:
        while True:
            version = await self._candidates.next()
            self._attempt = Attempt(
                version=version,
                choices_per_prompt=self._request.n,
                accounting=self.accounting,
                should_give_up=self._candidates.should_give_up,
            )
            try:
                return await self._attempt.start(await self._preparation.build_choices(version))
            except RequestError as error:
                if not self._abandon_attempt(error):
                    raise

    def _abandon_attempt(self, error: RequestError) -> bool:
        """Drop the attempt if another may follow it, and return whether one may."""
        if not self._candidates.note_refusal(error):
            return False
        self._admitted.stop()
        self._attempt = None
        return True


async def _collect_events(attempt: Attempt) -> list[list[ReplyEvent]]:
    logs: defaultdict[int, EventLog] = defaultdict(EventLog)
    size = 0

    def keep(index: int, events: list[ReplyEvent]) -> None:
        nonlocal size
        size += logs[index].add(events)
        if size > MAX_WHOLE_REPLY_BYTES:
            message = f"The reply is over {MAX_WHOLE_REPLY_BYTES} bytes. Ask for a stream."
            raise too_large(message, "stream")

    await attempt.follow(keep)
    return [logs[index].events for index in range(len(attempt.choices))]
