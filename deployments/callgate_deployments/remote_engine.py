"""The router's view of an engine deployment: one Serve call for each generation, and tokens over the channel."""

import asyncio
import logging
from typing import Any

from ray.serve.exceptions import BackPressureError

from callgate_deployments.channel import Receiver, encode_call
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Emit, Generation, Output
from callgate_router.errors import RequestError, unavailable

logger = logging.getLogger(__name__)

_LAST_TOKENS_TIMEOUT_S = 30


class RemoteEngine:
    def __init__(self, handle: Any, receiver: Receiver, config: ModelConfig) -> None:
        self._handle = handle
        self._generate = handle.options(method_name="generate")
        self._receiver = receiver
        self._config = config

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
        listeners = self._receiver.listeners
        finished = asyncio.Event()

        def admitted(output: Output) -> None:
            if not deadline.expired():
                deadline.reschedule(None)
            listeners[generation.id] = forward
            emit(output)

        def forward(output: Output) -> None:
            if output.finish:
                finished.set()
            emit(output)

        listeners[generation.id] = admitted
        call = self._generate.remote(encode_call((self._receiver.address, generation)))
        try:
            async with asyncio.timeout(self._config.queue_timeout_s) as deadline:
                if error := await _result(call):
                    raise error
                # The call's result can overtake the last tokens.
                async with asyncio.timeout(_LAST_TOKENS_TIMEOUT_S):
                    await finished.wait()
        except TimeoutError:
            call.cancel()
            raise unavailable(f"No engine of {self._config.name} answered in time.") from None
        except asyncio.CancelledError:
            call.cancel()
            raise
        finally:
            del listeners[generation.id]


async def _result(call: Any) -> RequestError | None:
    """What the engine said, or why it said nothing."""
    try:
        error: RequestError | None = await call
        return error
    except BackPressureError:
        return unavailable("Too many requests are waiting for this model.")
    except (Exception, asyncio.CancelledError) as cause:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise asyncio.CancelledError from cause
        logger.warning("A call to an engine failed: %r", cause)
        return unavailable("The engine failed before the reply was complete.")
