"""Printing a format as the Python expression that makes it, ready to paste into a plugin."""

from collections.abc import Collection
from dataclasses import fields, is_dataclass
from textwrap import indent

from callgate_parsers.formats.format import Format
from callgate_parsers.formats.registry import CodedFormat


def describe(format: Format) -> str:
    """Return the format as Python, without its template and the fields that have their default."""
    if isinstance(format, CodedFormat):
        return "a parser class"
    calls = "calls=[]"
    if format.calls:
        calls = f"calls=[\n{_one_to_a_line([_source(syntax) for syntax in format.calls])}]"
    arguments = [calls, *_keyword_arguments(format, omitted=("calls", "template"))]
    return f"Format(\n{_one_to_a_line(arguments)})"


def _one_to_a_line(items: list[str]) -> str:
    return indent("".join(f"{item},\n" for item in items), "    ")


def _source(value: object) -> str:
    """Return Python that makes the value. Unlike `repr`, this omits defaults and sorts sets."""
    if is_dataclass(value):
        return f"{type(value).__name__}({', '.join(_keyword_arguments(value))})"
    if isinstance(value, frozenset):
        return f"frozenset({sorted(value)})"
    if isinstance(value, tuple):
        items = ", ".join(map(_source, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    return repr(value)


def _keyword_arguments(instance: object, omitted: Collection[str] = ()) -> list[str]:
    assert is_dataclass(instance)
    arguments = []
    for field in fields(instance):
        value = getattr(instance, field.name)
        if field.name not in omitted and value != field.default:
            arguments.append(f"{field.name}={_source(value)}")
    return arguments
