"""Reading a Python or Gemma call, and writing its arguments as a JSON object."""

from contextlib import suppress

from callgate_parsers.bodies.keyword_delimiters import Delimiters, decode_string
from callgate_parsers.bodies.keyword_strings import StringArgument
from callgate_parsers.bodies.tool_name import accept_declared_name, accept_name, meant_name
from callgate_parsers.core.cursor import Malformed, Reading, discard
from callgate_parsers.core.schema import JsonTypes
from callgate_parsers.values.json_literals import JSON
from callgate_parsers.values.raw import TYPE_OF_BRACKET, cast
from callgate_parsers.values.strings import Quoting


class KeywordReader:
    """Reads one call. Prose too can have a name before a bracket, so the call starts only after its
    first key, or at its closing bracket if it has no arguments.
    """

    def __init__(self, delimiters: Delimiters) -> None:
        self._delimiters = delimiters
        self._cursor = delimiters.cursor
        self._call = delimiters.call
        self._literals = delimiters.literals

    def read(self, infix: str) -> Reading[None]:
        cursor, call, delimiters = self._cursor, self._call, self._delimiters
        name = yield from self._read_name_and_bracket(infix)
        if (yield from self._accept_object_as_arguments(name)):
            return
        before_key = "{"
        while not (yield from self._accept_end()):
            if call.started:
                if not (yield from cursor.accept(",")) or (yield from cursor.accept(",")):
                    cursor.note_guess()
                if (yield from self._accept_end()):
                    break  # That was a trailing comma.
            key = yield from delimiters.accept_key()
            if key is None:
                raise Malformed
            if not call.started:
                call.start(name)
            delimiters.keys_read.add(key)
            call.write(f"{before_key}{JSON.dump(key)}: ")
            yield from self._read_value(call.schema.member(key).types)
            before_key = ", "
        if call.started:
            call.write("}")
        else:
            call.start(name)

    def _read_name_and_bracket(self, infix: str) -> Reading[str]:
        cursor, call, delimiters = self._cursor, self._call, self._delimiters
        open_bracket, _, close_bracket = delimiters.punctuation
        if name := (yield from accept_name(cursor, call.schemas, (infix + open_bracket,))):
            name = meant_name(cursor, name, call.schemas, delimiters.run.start)
            call.check_name(name)
            yield from cursor.expect(infix + open_bracket)
            return name
        name = yield from accept_declared_name(cursor, call.schemas)
        if not name:
            raise Malformed
        call.check_name(name)
        yield from cursor.accept_any(('"', "'"))
        yield from cursor.accept_any(("(", "{", "["))
        is_empty = yield from cursor.sees(close_bracket)
        if not (is_empty or (yield from delimiters.sees_key(must_be_new=True))):
            raise Malformed
        cursor.note_guess()
        return name

    def _accept_object_as_arguments(self, name: str) -> Reading[bool]:
        """Read `f({"n": 3})` or `f(**{"n": 3})`. An opening bracket may also just be doubled."""
        cursor, call, delimiters = self._cursor, self._call, self._delimiters
        before = cursor.tell()
        if (yield from cursor.accept_literal(delimiters.punctuation.open_bracket)):
            cursor.note_guess()
            return False
        yield from cursor.accept("**")
        if not (call.schema.lists_keys and (yield from cursor.sees("{"))):
            cursor.seek(before)
            return False
        call.start(name)
        cursor.note_guess()
        yield from cursor.skip_space()
        yield from self._literals.read_value(cursor, call.write)
        if not (yield from self._accept_end()):
            raise Malformed
        return True

    def _accept_end(self) -> Reading[bool]:
        """Consume the closing bracket, or find that it is missing."""
        cursor, delimiters = self._cursor, self._delimiters
        close_bracket = delimiters.punctuation.close_bracket
        if (yield from cursor.accept(close_bracket)):
            after_bracket = cursor.tell()
            has_comma = yield from cursor.accept(",")
            if has_comma and (yield from delimiters.sees_key(must_be_new=True)):
                cursor.seek(after_bracket)  # It was a value's own bracket, doubled.
                cursor.note_guess()
                return False
            cursor.seek(after_bracket)
            if (yield from cursor.accept_literal(close_bracket)):
                cursor.note_repair()
            return True
        sees_comma = yield from cursor.sees(",")
        sees_key = sees_comma or (yield from delimiters.sees_key(must_be_new=False))
        sees_next_call = sees_comma and not (
            yield from delimiters.sees_end_of_value(must_be_sure=False)
        )
        if (not sees_key or sees_next_call) and (yield from delimiters.sees_end_without_bracket()):
            cursor.note_guess()
            return True
        return False

    def _read_value(self, types: JsonTypes) -> Reading[None]:
        cursor = self._cursor
        start = cursor.tell()
        character = yield from cursor.skip_space()
        if quoting := (yield from self._literals.accept_quote(cursor)):
            yield from self._read_string(quoting, types)
            return
        is_container = TYPE_OF_BRACKET.get(character) in types
        if "string" in types and not is_container and not (yield from self._sees_whole_literal()):
            for quoting in self._literals.quotings:
                cursor.seek(start)
                if string := (yield from StringArgument(self._delimiters, quoting).read_unopened()):
                    cursor.note_guess()
                    self._call.write(string)
                    return
            raise Malformed
        yield from self._literals.read_value(cursor, self._call.write)

    def _sees_whole_literal(self) -> Reading[bool]:
        cursor = self._cursor
        before = cursor.tell()
        found = False
        with suppress(Malformed):
            yield from self._literals.read_value(cursor, discard)
            found = yield from self._delimiters.sees_end_of_value(must_be_sure=False)
        cursor.seek(before)
        return found

    def _read_string(self, quoting: Quoting, types: JsonTypes) -> Reading[None]:
        """Read a string from after its opening quote.

        Some templates quote every value, as in `days="3"`. So a string where the schema allows none
        is held to its end, and cast to a type that it does allow.
        """
        string = StringArgument(self._delimiters, quoting)
        if "string" in types:
            yield from string.read(self._call.write)
            return
        pieces: list[str] = []
        yield from string.read(pieces.append)
        self._call.write(cast(decode_string(pieces), types) or "".join(pieces))
