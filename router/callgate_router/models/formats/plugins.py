"""Running a model's `tool_parser_plugin`, a Python file that registers formats.

What a plugin registers belongs to the model that names it. So the file runs once for each such
model, and leaves nothing behind in Callgate's global registry or in vLLM's.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from threading import RLock
from types import ModuleType

from callgate_parsers.formats.registry import PluginFormats, plugin_scope
from callgate_router.config.files import TextFile
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.formats.plugin_imports import PluginImports
from callgate_router.models.scripts import run_script

# Plugins run one at a time, since all threads share `sys.modules` and vLLM's registry.
_plugin_lock = RLock()


def load_plugin(file: TextFile, checkpoint: Checkpoint | None) -> PluginFormats:
    """Run a plugin, and return the formats that it registered."""
    with _plugin_lock, PluginImports() as imports:
        plugin = PluginFormats(on_register=imports.note_running_modules)
        with plugin_scope(plugin), _restoring_vllm_registry(imports):
            module = _run(file)
            if _is_vllm_imported():
                from callgate_router.models.formats import vllm_plugin

                vllm_plugin.register_parsers(module, checkpoint, imports)
    if not plugin.formats:
        raise ConfigError(
            f"the plugin {file.name} registers no format: it must call callgate.register_format"
        )
    return plugin


def _run(file: TextFile) -> ModuleType:
    try:
        return run_script(file)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"the plugin {file.name} failed: {_explain(error)}") from error


def _explain(error: BaseException) -> str:
    is_from_vllm = isinstance(error, ImportError) and str(error.name).partition(".")[0] == "vllm"
    if not is_from_vllm:
        return f"{type(error).__name__}: {error}"
    if not find_spec("vllm"):
        return (
            "it is written for vLLM, which is not installed here. "
            "Install Callgate's `vllm` extra on every router"
        )
    return (
        f"{error}. Plugins must be written for vLLM 0.35, "
        "whose base class is in `vllm.tool_parsers`"
    )


def _is_vllm_imported() -> bool:
    """Whether vLLM's registry exists. A router never imports vLLM first, which takes seconds."""
    return "vllm.tool_parsers" in sys.modules


@contextmanager
def _restoring_vllm_registry(imports: PluginImports) -> Iterator[None]:
    """Undo what the block does to vLLM's registry, even if the block is the first to import it."""
    saved = None
    if _is_vllm_imported():
        from callgate_router.models.formats import vllm_plugin

        saved = vllm_plugin.save_registry()
    try:
        yield
    finally:
        if _is_vllm_imported():
            from callgate_router.models.formats import vllm_plugin

            vllm_plugin.restore_registry(saved, imports)
