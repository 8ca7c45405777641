"""The sandbox in which chat templates run, since a template is code from a model's author."""

from types import BuiltinMethodType
from typing import Any

from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

_DICT_ATTRIBUTES = frozenset(dir(dict))
# On these classes, whether an attribute is safe depends only on its name.
_CACHEABLE_CLASSES = (dict, list, str, LoopContext, Namespace)


class Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's immutable sandbox, with shortcuts for speed.

    Jinja checks every attribute access and every call anew, which is most of the cost of rendering
    a long conversation. This class remembers which attributes were found safe, and skips the checks
    whose result is known.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._safe_attributes: set[tuple[type, str]] = set()

    def getattr(self, obj: Any, attribute: str) -> Any:
        cls = type(obj)
        if cls is dict and attribute not in _DICT_ATTRIBUTES:
            # As in `message.role`, which can only mean the item.
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if (cls, attribute) in self._safe_attributes:
            try:
                return getattr(obj, attribute)
            except AttributeError:
                pass
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        # A method of a dict or a string was already checked when the template looked it up.
        if type(function) is BuiltinMethodType and type(function.__self__) in (dict, str):
            # Jinja adds these two arguments for its own use.
            options.pop("_loop_vars", None)
            options.pop("_block_vars", None)
            return function(*arguments, **options)
        return super().call(context, function, *arguments, **options)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        safe = super().is_safe_attribute(obj, attr, value)
        # `format` and `format_map` are safe only in the wrapper that Jinja's `getattr` gives them.
        if safe and type(obj) in _CACHEABLE_CLASSES and not attr.startswith("format"):
            self._safe_attributes.add((type(obj), attr))
        return safe
