"""A format as the Python that would make it, which is what a plugin holds."""

from dataclasses import fields, is_dataclass

from callgate_parsers.format import Format
from callgate_parsers.registry import CodedFormat


def describe(format: Format) -> str:
    if isinstance(format, CodedFormat):
        return "a parser class"
    calls = "".join(f"        {_python(syntax)},\n" for syntax in format.calls)
    lines = [f"calls=[\n{calls}    ]" if calls else "calls=[]", *_arguments(format, "calls", "template")]
    return "Format(\n" + "".join(f"    {line},\n" for line in lines) + ")"


def _python(value: object) -> str:
    if is_dataclass(value):
        return f"{type(value).__name__}({', '.join(_arguments(value))})"
    if isinstance(value, frozenset):
        return f"frozenset({sorted(value)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(_python, value))}{',' * (len(value) == 1)})"
    return repr(value)


def _arguments(value: object, *omitted: str) -> list[str]:
    assert is_dataclass(value)
    given = ((field, getattr(value, field.name)) for field in fields(value) if field.name not in omitted)
    return [f"{field.name}={_python(each)}" for field, each in given if each != field.default]
