"""Running a Python file that an operator or a trusted checkpoint supplies."""

import hashlib
import linecache
import sys
from types import ModuleType

from callgate_router.config.files import TextFile


def run_script(file: TextFile) -> ModuleType:
    """Run the file's text as a new module, and return the module."""
    digest = hashlib.sha256(file.text.encode()).hexdigest()
    module = ModuleType(f"callgate_script_{digest[:12]}")
    module.__file__ = file.name
    sys.modules[module.__name__] = module
    # This lets tracebacks show its lines, even on a node that has the text but not the file.
    lines = file.text.splitlines(keepends=True)
    linecache.cache[file.name] = (len(file.text), None, lines, file.name)
    exec(compile(file.text, file.name, "exec"), vars(module))
    return module
