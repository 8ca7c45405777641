"""The name, then the arguments in JSON: `f[ARGS]{…}`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from callgate_parsers.bodies.arguments import read_arguments
from callgate_parsers.bodies.name import read_name
from callgate_parsers.cursor import Cursor, Reading
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.rules import Rules
from callgate_parsers.markers import atoms, fill
from callgate_parsers.values.json_literals import JSON
from callgate_parsers.writers import CallWriter


@dataclass(frozen=True)
class NamedJson:
    """`infix` stands between the name and the arguments. A model may leave it out, or write it with nothing after."""

    infix: str = ""
    opening = ""

    def read(self, cursor: Cursor, call: CallWriter, closers: tuple[str, ...]) -> Reading[None]:
        infix = (self.infix,) if atoms(self.infix) else ()
        name = yield from read_name(cursor, call, (*infix, "{", *(closers if call.marked else ())))
        yield from cursor.accept_any(infix)
        if not call.marked:
            yield from cursor.expect("{")
            cursor.seek(cursor.tell() - 1)
        call.start(name)
        if (yield from cursor.sees_any(("{", '"'))) or not (yield from cursor.sees_any(closers)):
            yield from read_arguments(cursor, call)

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        return fields["name"] + fill(self.infix, **fields) + JSON.dump(arguments)

    def grammar(self, name: str, rules: Rules) -> elements.Element:
        return elements.sequence(name, elements.marker(self.infix, name=name), rules.json(rules.root))
