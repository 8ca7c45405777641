"""Lets vLLM's Ray executor run on the CPU build, in every process that has this on PYTHONPATH.

vLLM's CPU platform takes Ray's "GPU" resource as its device. With FAKE_GPUS set, Ray finds that
many on the machine.
"""

import importlib.util
import os
import sys


def _patch_vllm(module):
    module.CpuPlatform.ray_device_key = "GPU"
    # The CPU worker reads this id as a NUMA node.
    module.CpuPlatform.device_control_id_to_physical_device_id = classmethod(lambda cls, id: 0)


def _patch_ray(module):
    if count := os.environ.get("FAKE_GPUS"):
        module.NvidiaGPUAcceleratorManager.get_current_node_num_accelerators = staticmethod(
            lambda: int(count)
        )


class _PatchAfterImport:
    def __init__(self, patches):
        self._patches = patches

    def find_spec(self, name, path=None, target=None):
        if not (patch := self._patches.pop(name, None)):
            return None
        spec = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            patch(module)

        spec.loader.exec_module = execute_and_patch
        return spec


_PATCHES = {"vllm.platforms.cpu": _patch_vllm, "ray._private.accelerators.nvidia_gpu": _patch_ray}
sys.meta_path.insert(0, _PatchAfterImport(_PATCHES))
