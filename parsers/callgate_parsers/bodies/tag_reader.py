"""Reading a `Tagged` body, and writing its arguments as a JSON object."""

from functools import partial

from callgate_parsers.bodies.json_arguments import read_arguments
from callgate_parsers.bodies.tag_finder import Container, OpenTag, TagFinder
from callgate_parsers.bodies.tag_value import TagValue
from callgate_parsers.bodies.tool_name import accept_declared_name, accept_name, meant_name
from callgate_parsers.core.cursor import Malformed, Reading
from callgate_parsers.core.markers import fill, is_distinctive, trailing_space
from callgate_parsers.core.near_markers import accept_in_order, is_tag_like, pieces
from callgate_parsers.core.schema import JsonTypes, Schema
from callgate_parsers.values.json_literals import JSON
from callgate_parsers.values.raw import RawValue

_MAX_TAG_DEPTH = 32  # Nested tags are read by recursion. Deeper ones are read as text.


class TagReader:
    """Reads one call."""

    def __init__(self, finder: TagFinder) -> None:
        self._finder = finder
        self._body = finder.body
        self._cursor = finder.cursor
        self._call = finder.call

    def read(self) -> Reading[None]:
        cursor, call = self._cursor, self._call
        call.start((yield from self._read_name()))
        if (yield from cursor.sees("{")):  # The model has written JSON in place of tags.
            cursor.note_guess()
            yield from read_arguments(cursor, call, partial(self._finder.run.sees_end, cursor))
            if (yield from self._finder.advance(Container(call.schema))) is not True:
                raise Malformed
        else:
            yield from self._read_container(Container(call.schema))

    def _read_name(self) -> Reading[str]:
        """Read the name and the infix."""
        cursor, call, body, run = self._cursor, self._call, self._body, self._finder.run
        if name := (yield from accept_name(cursor, call.schemas, body.after_name + run.closers)):
            yield from cursor.accept(body.infix)
            return meant_name(cursor, name, call.schemas, run.start)
        ran_out = cursor.hit_end
        name = yield from accept_declared_name(cursor, call.schemas)
        if name:
            call.check_name(name)
            yield from accept_in_order(cursor, body.infix)
            if (yield from cursor.sees("{")) or (
                yield from self._finder.peek(Container(call.schema))
            ):
                cursor.note_guess()
                return name
        cursor.hit_end = cursor.hit_end or ran_out
        raise Malformed

    def _read_container(self, container: Container) -> Reading[None]:
        """Read tags up to the container's end, as an object's members or an array's items."""
        cursor, write = self._cursor, self._call.write
        brackets = "[]" if container.item_key else "{}"
        may_have_swallowed = False
        while isinstance(found := (yield from self._finder.advance(container)), OpenTag):
            punctuation = ", " if container.keys_read else brackets[0]
            if container.item_key:
                write(punctuation)
                schema = container.schema.item()
            else:
                write(f"{punctuation}{JSON.dump(found.key)}: ")
                schema = container.schema.member(found.key)
            container.keys_read.add(found.key)
            container.last_end = fill(found.tag.end, key=found.key)
            may_have_swallowed |= yield from self._read_value(container, found, schema)
        is_cut = cursor.hit_limit
        if is_cut:
            cursor.skip_rest()  # Half a marker does not belong in the arguments.
        has_no_end = not (container.end or self._finder.run.closers)
        lacks_keys = may_have_swallowed and not container.keys_read >= set(
            container.schema.required
        )
        if lacks_keys or not (has_no_end or (found and not is_cut)):
            raise Malformed
        write(brackets[1] if container.keys_read else brackets)

    def _read_value(self, container: Container, opened: OpenTag, schema: Schema) -> Reading[bool]:
        """Read a value and its end marker. Return whether another tag may be hidden inside it."""
        yield from self._skip_doubled_tag(opened)
        end = container.last_end
        # The tag can narrow the types. If it contradicts the schema, the schema wins.
        schema_types = schema.types
        types = schema_types & opened.tag.kinds or schema_types
        may_nest = self._body.item_key and container.depth < _MAX_TAG_DEPTH
        if may_nest and (nested_type := (yield from self._peek_nested_type(types, end))):
            item_key = self._body.item_key if nested_type == "array" else ""
            nested = Container(schema, end=end, item_key=item_key, depth=container.depth + 1)
            yield from self._read_container(nested)
            yield from self._cursor.expect(end)
            return False
        value = RawValue(types, self._call.write, self._body.python)
        text = TagValue(self._finder, container, opened)
        yield from text.read(value.add)
        value.end()
        return text.holds_end_marker

    def _skip_doubled_tag(self, opened: OpenTag) -> Reading[None]:
        """Pass over a repeat of the tag that was just read, or of the last piece of it."""
        cursor, tag = self._cursor, opened.tag
        assign = fill(tag.assign, key=opened.key)
        last_piece = "".join(pieces(assign)[-1:])
        if (yield from cursor.peek()) not in (tag.start.lstrip()[:1], last_piece[:1]):
            return
        space = trailing_space(assign)
        # Where the key is all that a tag says, as in `<html>`, a value may well begin with it.
        repeats = [(tag.start + opened.key + assign).lstrip() if is_distinctive(tag.start) else ""]
        if is_tag_like(last_piece) or space:  # Otherwise a value could well begin with it.
            repeats.append(last_piece + space)
        for repeat in repeats:
            if repeat.strip() and (yield from cursor.accept_literal(repeat)):
                # With the space before it, a line that has only this piece is the value's own.
                is_own_line = space and repeat != repeats[0] and not is_tag_like(last_piece)
                before = cursor.tell() - len(repeat)
                if is_own_line and cursor.since(before - len(space)).startswith(space):
                    cursor.seek(before)
                else:
                    cursor.note_guess()
                return

    def _peek_nested_type(self, types: JsonTypes, end: str) -> Reading[str | None]:
        """Return "array" or "object" if the value is made of further tags, and otherwise None."""
        if "array" not in types and "object" not in types:
            return None
        first_key = yield from self._finder.peek_exact_key()
        if first_key is None:
            # No tags at all make an empty container, unless the value may be a scalar.
            must_be_container = types <= {"array", "object", "null"}
            if not (must_be_container and (yield from self._cursor.sees(end))):
                return None
        if "object" not in types or ("array" in types and first_key == self._body.item_key):
            return "array"
        return "object"
