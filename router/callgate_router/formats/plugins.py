"""Running an operator's file that registers formats."""

import hashlib
import linecache
import sys
from importlib.util import find_spec
from types import ModuleType

from callgate_parsers.registry import registered
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.files import TextFile
from callgate_router.errors import ConfigError


def load_plugin(file: TextFile, checkpoint: Checkpoint | None) -> list[str]:
    """Run it, and return the names that it registered. A plugin for vLLM needs the model's `checkpoint`."""
    module = ModuleType(f"callgate_plugin_{hashlib.sha256(file.text.encode()).hexdigest()[:12]}")
    module.__file__ = file.name
    sys.modules[module.__name__] = module
    linecache.cache[file.name] = (len(file.text), None, file.text.splitlines(keepends=True), file.name)
    before = registered()
    try:
        exec(compile(file.text, file.name, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise ConfigError(f"the plugin {file.name} failed: {_cause(error)}") from error
    if "vllm.tool_parsers" in sys.modules:
        from callgate_router.formats.vllm_plugin import register_parsers_of

        register_parsers_of(module, checkpoint)
    names = [name for name, format in registered().items() if format is not before.get(name)]
    if not names:
        raise ConfigError(f"the plugin {file.name} registers no format: it must call callgate.register_format")
    return names


def _cause(error: BaseException) -> str:
    if not (isinstance(error, ImportError) and str(error.name).partition(".")[0] == "vllm"):
        return f"{type(error).__name__}: {error}"
    if not find_spec("vllm"):
        return "it is written for vLLM, which is not installed here. Install Callgate's `vllm` extra on every router"
    return f"{error}. Plugins must be written for vLLM 0.35, whose base class is in `vllm.tool_parsers`"
