"""The body that is a name followed by JSON arguments: `f[ARGS]{"n": 3}`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from callgate_parsers.bodies.json_arguments import (
    read_arguments,
    refuse_further_argument,
    sees_declared_key,
)
from callgate_parsers.bodies.run_markers import RunMarkers
from callgate_parsers.bodies.tool_name import accept_declared_name, accept_name, meant_name
from callgate_parsers.core.cursor import Cursor, Malformed, Reading
from callgate_parsers.core.markers import atoms, fill
from callgate_parsers.core.near_markers import MAX_STRAY_PIECES, accept_piece
from callgate_parsers.core.writers import CallWriter
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.rules import Rules
from callgate_parsers.values.json_literals import JSON


@dataclass(frozen=True)
class NamedJson:
    """A body that is the tool's name, the marker `infix`, and the arguments in JSON.

    A model may leave the infix out. In a marked call it may leave the arguments out too.
    """

    infix: str = ""
    opening = ""
    is_translated = False

    def read(self, cursor: Cursor, call: CallWriter, run: RunMarkers) -> Reading[None]:
        infixes = (self.infix,) if atoms(self.infix) else ()
        followers = (*infixes, "{", *run.closers) if call.marked else (*infixes, "{")
        if name := (yield from accept_name(cursor, call.schemas, followers)):
            name = meant_name(cursor, name, call.schemas, run.start, self.infix)
            call.check_name(name)
            yield from cursor.accept_any(infixes)
        else:
            name = yield from self._read_name_before_a_slip(cursor, call)
        has_arguments = yield from self._skip_to_arguments(cursor, call)
        if not (has_arguments or call.marked):
            raise Malformed  # Prose can mention a tool's name, so only arguments make this a call.
        call.start(name)
        has_arguments = has_arguments or (yield from cursor.sees('"'))
        if has_arguments or not (yield from cursor.sees_any(run.closers)):
            yield from read_arguments(cursor, call, partial(run.sees_end, cursor))
            yield from refuse_further_argument(cursor, call)

    def _read_name_before_a_slip(self, cursor: Cursor, call: CallWriter) -> Reading[str]:
        """Read a declared name, and what there is of the infix. The arguments must follow."""
        ran_out = cursor.hit_end
        name = yield from accept_declared_name(cursor, call.schemas)
        if name:
            call.check_name(name)
            if (yield from self._skip_to_arguments(cursor, call)):
                cursor.note_repair()
                return name
        cursor.hit_end = cursor.hit_end or ran_out
        raise Malformed

    def _skip_to_arguments(self, cursor: Cursor, call: CallWriter) -> Reading[bool]:
        """Pass over stray pieces of the infix, if arguments follow. Return whether they do."""
        before = cursor.tell()
        for count in range(MAX_STRAY_PIECES):
            if (yield from cursor.sees("{")) or (yield from sees_declared_key(cursor, call)):
                if count:
                    cursor.note_repair()
                return True
            if not (yield from accept_piece(cursor, self.infix, "\"'")):
                break
        cursor.seek(before)
        return False

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        return fields["name"] + fill(self.infix, **fields) + JSON.dump(arguments)

    def grammar(self, name: str, rules: Rules) -> elements.Element:
        infix = elements.marker(self.infix, name=name)
        return elements.sequence(name, infix, rules.json(rules.root))
