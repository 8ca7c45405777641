"""Lets vLLM's host tier run on a CPU. vLLM only lacks the code that copies the bytes there."""

import ctypes

from vllm.v1.kv_offload.base import OffloadingWorker, TransferResult
from vllm.v1.kv_offload.cpu.spec import CPUOffloadingSpec


class CopyingSpec(CPUOffloadingSpec):
    def get_worker(self, kv_caches):
        return _CopyingWorker()


class _CopyingWorker(OffloadingWorker):
    """For a model with one group of blocks. Each copy is done at once."""

    def __init__(self):
        self._stored = {}
        self._finished = []

    def submit_store(self, job, pointers, chunks):
        for key, address, size in _regions(pointers, chunks):
            self._stored[key] = ctypes.string_at(address, size)
        return self._finish(job)

    def submit_load(self, job, chunks, pointers, expedited=False):
        for key, address, size in _regions(pointers, chunks):
            ctypes.memmove(address, self._stored[key], size)
        return self._finish(job)

    def get_finished(self):
        finished, self._finished = self._finished, []
        return finished

    def wait(self, jobs):
        pass

    def _finish(self, job):
        self._finished.append(TransferResult(job, True))
        return True


def _regions(pointers, chunks):
    """The pointers go through all chunks for one layer, and then for the next."""
    for index, (address, size) in enumerate(zip(pointers.ptrs, pointers.sizes, strict=True)):
        layer, place = divmod(index, len(chunks.chunk_ids))
        yield (int(chunks.chunk_ids[place]), layer), int(address), int(size)
