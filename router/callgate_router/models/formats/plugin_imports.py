"""Running a plugin's imports again, so that they register their formats for each model in turn.

A plugin may be no more than `import acme_formats`. Python runs a module only when it is first
imported, so only the first model with such a plugin would get any formats. The modules that
register are therefore remembered, and taken out of `sys.modules` while a later plugin runs. If that
plugin imports them, they run again.

A package is treated as a whole, so that its modules stay consistent with each other. A module that
the program had imported before any plugin did is never run again.
"""

import sys
from traceback import walk_stack
from types import ModuleType
from typing import Self

# These use the registries without being part of any plugin.
_NEVER_RUN_AGAIN = ("vllm", "callgate_router")

_registering_modules: dict[str, ModuleType] = {}  # Those that any plugin has imported, by name.


class PluginImports:
    """A context in which to run one plugin. Only one may be open at a time."""

    def __enter__(self) -> Self:
        self._hidden = _hide_modules(_registering_modules)
        self._imported_before = set(sys.modules)
        self._registering_packages: set[str] = set()
        self._vllm_objects: dict[int, object] = {}  # By their `id`.
        return self

    def __exit__(self, *error: object) -> None:
        _registering_modules.update(self._find_registering_modules())
        _restore_modules(self._hidden)

    def note_running_modules(self) -> None:
        """Note that the modules that this thread is now importing have registered a format."""
        for frame, _ in walk_stack(sys._getframe()):
            name = frame.f_globals.get("__name__", "")
            if frame.f_code.co_name == "<module>" and name not in self._imported_before:
                self._registering_packages.add(_package_of(name))

    def note_modules_holding(self, value: object) -> None:
        """Note that any new module with `value` among its globals has registered a format.

        This is for vLLM's registry, which does not tell when it is called.
        """
        self._vllm_objects[id(value)] = value

    def _find_registering_modules(self) -> dict[str, ModuleType]:
        """Return the new modules in packages that registered, or that import one that did."""
        new_modules = {
            name: module
            for name, module in sys.modules.copy().items()
            if name not in self._imported_before and _package_of(name) not in _NEVER_RUN_AGAIN
        }
        # One pass is enough, since `sys.modules` lists a module after those that it imports.
        for name, module in new_modules.items():
            if self._refers_to_registering_code(module):
                self._registering_packages.add(_package_of(name))
        return {
            name: module
            for name, module in new_modules.items()
            if _package_of(name) in self._registering_packages
        }

    def _refers_to_registering_code(self, module: object) -> bool:
        # Only types and identities are compared, since touching a lazy object would load it.
        if type(module) is not ModuleType:
            return False
        for value in list(vars(module).values()):
            if id(value) in self._vllm_objects:
                return True
            is_module = type(value) is ModuleType
            if is_module and _package_of(value.__name__) in self._registering_packages:
                return True
        return False


def _package_of(module_name: str) -> str:
    return module_name.partition(".")[0]


def _hide_modules(modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
    """Make Python forget that it has imported these modules. Return those that it still had."""
    hidden = {name: module for name, module in modules.items() if sys.modules.get(name) is module}
    for name in hidden:
        del sys.modules[name]
    # `from package import module` would still find one as an attribute of a package that is left.
    for name, module in hidden.items():
        parent, _, attribute = name.rpartition(".")
        if parent in sys.modules and vars(sys.modules[parent]).get(attribute) is module:
            delattr(sys.modules[parent], attribute)
    return hidden


def _restore_modules(hidden: dict[str, ModuleType]) -> None:
    """Put back those that were not imported again. An earlier model's parser may still use them."""
    for name in sorted(hidden.keys() - sys.modules.keys()):
        sys.modules[name] = hidden[name]
        parent, _, attribute = name.rpartition(".")
        if parent in sys.modules:
            vars(sys.modules[parent]).setdefault(attribute, hidden[name])
