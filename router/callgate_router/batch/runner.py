"""Finding the batches that no router runs, and running them on this one."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from functools import partial

from callgate_router.batch.job import BatchJob
from callgate_router.core.background import Repeated
from callgate_router.core.times import now
from callgate_router.service.router import Router
from callgate_router.storage.batch_leases import claim_batch, unclaimed_batches
from callgate_router.storage.batches import Batch
from callgate_router.storage.database import DatabaseUnavailable

logger = logging.getLogger(__name__)

MAX_JOBS = 16
MAX_JOBS_PER_TENANT = 2
_LOOK_EVERY_S = 3  # The router that is asked to create a batch looks at once.


class BatchRunner:
    """One router's batches. A router that begins to stop hands them back at once."""

    def __init__(self, router: Router) -> None:
        self.looking = Repeated(self._look_for_batches, _LOOK_EVERY_S)
        self._router = router
        self._lane = router.database.lane_for_task("batches")
        self._jobs: dict[asyncio.Task[None], Batch] = {}
        running = router.accounting.metrics.add_gauge("running_batches", "Batches on this router.")
        running.set_function(lambda: len(self._jobs))

    async def hand_back_all(self) -> None:
        jobs = list(self._jobs)
        for job in jobs:
            if not job.cancelling():
                job.cancel()
        if jobs:
            await asyncio.wait(jobs)

    async def _look_for_batches(self) -> None:
        if self._router.is_stopping:
            await self.hand_back_all()
            return
        with suppress(DatabaseUnavailable):
            waiting = await self._lane.read(unclaimed_batches)
            while batch := self._next_to_run(waiting):
                waiting.remove(batch)
                if claimed := await self._lane.write(partial(claim_batch, id=batch.id)):
                    job = asyncio.create_task(self._run_job(claimed))
                    self._jobs[job] = claimed
                    job.add_done_callback(self._jobs.pop)

    def _next_to_run(self, waiting: list[Batch]) -> Batch | None:
        """The oldest batch of the tenants that have the fewest here."""
        own_ids = {batch.id for batch in self._jobs.values()}
        jobs = Counter(batch.tenant for batch in self._jobs.values())

        def has_room(batch: Batch) -> bool:
            if batch.status == "cancelling" or batch.expires <= now():
                return jobs[batch.tenant] <= MAX_JOBS_PER_TENANT  # It only has to be wound up.
            return jobs[batch.tenant] < MAX_JOBS_PER_TENANT and jobs.total() < MAX_JOBS

        candidates = [batch for batch in waiting if batch.id not in own_ids and has_room(batch)]
        return min(candidates, key=lambda batch: jobs[batch.tenant], default=None)

    async def _run_job(self, batch: Batch) -> None:
        self._router.open_requests.count += 1  # So that the router does not end before the job.
        try:
            await BatchJob(self._router, self._lane, batch).run()
        except Exception:
            logger.exception("The batch %s failed here, and will be taken up again.", batch.id)
        finally:
            self._router.open_requests.count -= 1
            self.looking.hurry()
