"""Jinja's immutable sandbox, with its rulings remembered. Making them anew is most of the cost of a long render."""

from types import BuiltinMethodType
from typing import Any

from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

_DICT_ATTRIBUTES = frozenset(dir(dict))
_PLAIN_TYPES = (dict, list, str, LoopContext, Namespace)  # What is safe on these depends only on the name.


class Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._safe: set[tuple[type, str]] = set()

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if (kind, attribute) in self._safe:
            try:
                return getattr(obj, attribute)
            except AttributeError:
                pass
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if type(function) is BuiltinMethodType and type(function.__self__) in (dict, str):
            options.pop("_loop_vars", None)  # These two are Jinja's own.
            options.pop("_block_vars", None)
            return function(*arguments, **options)
        return super().call(context, function, *arguments, **options)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        safe = super().is_safe_attribute(obj, attr, value)
        if safe and type(obj) in _PLAIN_TYPES and not attr.startswith("format"):  # Jinja must wrap `format`.
            self._safe.add((type(obj), attr))
        return safe
