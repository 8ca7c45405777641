"""The router's view of an engine deployment: one Serve call for each generation, and tokens over the channel."""

import asyncio
import logging
from collections import Counter
from typing import Any

from callgate_deployments.channel import Receiver, encode_call
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Emit, Generation, Output
from callgate_router.errors import EngineLost, RequestError, unavailable

logger = logging.getLogger(__name__)

_LAST_TOKENS_TIMEOUT_S = 10


class RemoteEngine:
    def __init__(self, handle: Any, receiver: Receiver, config: ModelConfig) -> None:
        self._handle = handle
        self._generate = handle.options(method_name="generate")
        self._receiver = receiver
        self._config = config
        # Serve's own queue knows no tenants, so it has no bound, and each tenant's calls have one.
        self._most_calls = (config.max_running_requests + config.max_waiting_requests) * config.replicas.max
        self._calls = Counter[str]()

    async def ready(self) -> None:
        """A model that may have no replica is ready, since asking would start one."""
        while self._config.replicas.min:
            try:
                await self._handle.ready.remote()
                return
            except Exception as error:
                logger.warning("The engine of %s is not ready: %s", self._config.name, error)
                await asyncio.sleep(1)

    async def generate(self, generation: Generation, emit: Emit) -> None:
        if self._calls[generation.tenant] >= self._most_calls:
            raise unavailable("Too many requests are waiting for this model.")
        call = self._generate.remote(encode_call((self._receiver.address, generation)), generation.affinity)
        stream = _Stream(emit, self._config)
        self._receiver.listeners[generation.id] = stream.receive
        self._calls[generation.tenant] += 1
        try:
            await stream.follow(call)
        except (TimeoutError, asyncio.CancelledError) as error:
            call.cancel()
            if isinstance(error, asyncio.CancelledError):
                raise
            if stream.admitted:
                raise unavailable("The engine stopped answering.", EngineLost) from None
            raise unavailable(f"No engine of {self._config.name} answered in time.") from None
        finally:
            self._calls[generation.tenant] -= 1
            del self._receiver.listeners[generation.id]


class _Stream:
    """It may wait `queue_timeout_s` for a replica. From then on it must hear of it every `stall_timeout_s`."""

    def __init__(self, emit: Emit, config: ModelConfig) -> None:
        self.admitted = False
        self._emit = emit
        self._silence_s = config.stall_timeout_s
        self._deadline = asyncio.timeout(config.queue_timeout_s)
        self._heard = False
        self._watch: asyncio.TimerHandle | None = None
        self._finished = asyncio.Event()

    def receive(self, output: Output) -> None:
        self._heard = True
        if output.finish:
            self._finished.set()
        elif not self.admitted:
            self.admitted = True
            self._listen()
        self._emit(output)

    async def follow(self, call: Any) -> None:
        try:
            async with self._deadline:
                if error := await _result(call):
                    raise error
                # The call's result can overtake the last tokens.
                async with asyncio.timeout(_LAST_TOKENS_TIMEOUT_S):
                    await self._finished.wait()
        finally:
            if self._watch:
                self._watch.cancel()

    def _listen(self) -> None:
        """A timer and a flag, since moving a deadline for every token would cost more than the token."""
        if not self._deadline.expired():
            self._deadline.reschedule(None if self._heard else 0)
            self._heard = False
            self._watch = asyncio.get_running_loop().call_later(self._silence_s / 2, self._listen)


async def _result(call: Any) -> RequestError | None:
    """What the engine said, or why it said nothing."""
    try:
        error: RequestError | None = await call
        return error
    except (Exception, asyncio.CancelledError) as cause:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise asyncio.CancelledError from cause
        logger.warning("A call to an engine failed: %s", type(cause).__name__)
        return unavailable("The engine failed before the reply was complete.", EngineLost)
