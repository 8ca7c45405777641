"""The markers around a run of calls, by which a body tells where it ends."""

from dataclasses import dataclass
from functools import cached_property

from callgate_parsers.bodies.tool_name import sees_declared_name
from callgate_parsers.core.cursor import Cursor, Reading
from callgate_parsers.core.markers import TAG, atoms, through_first_tag
from callgate_parsers.core.near_markers import (
    MAX_STRAY_PIECES,
    accept_piece,
    pieces,
    sees_tag,
    tag_like_pieces,
)
from callgate_parsers.core.writers import Schemas


@dataclass(frozen=True)
class RunMarkers:
    """The markers of a run: `start body (between body)* end`.

    If each call is a run of its own, `between` is `end` and then `start`.
    """

    start: str
    between: str
    end: str

    @cached_property
    def all(self) -> tuple[str, str, str]:
        return self.end, self.between, self.start

    @cached_property
    def is_run_of_one(self) -> bool:
        """Whether each call has the whole of `start` and `end` around it."""
        return atoms(self.between) == atoms(self.end) + atoms(self.start)

    @cached_property
    def last_tag_of_start(self) -> str:
        """What stands directly before every call's name, such as `<invoke name="`."""
        tags = tag_like_pieces(self.start)
        return self.start[self.start.rindex(tags[-1]) :] if tags else ""

    @cached_property
    def closers(self) -> tuple[str, ...]:
        """The markers that show that a body is over, each up to its first tag of its own.

        They are the end of the run and the way to the next call. The last tag of `end` is also
        enough by itself, since models skip the inner ones.
        """
        next_call = self.start if self.is_run_of_one else self.between
        markers = [self.end, next_call, *TAG.findall(self.end)[-1:]]
        closers = [self._through_own_tag(marker) for marker in markers if atoms(marker)]
        return tuple(dict.fromkeys(closers))

    def _through_own_tag(self, marker: str) -> str:
        """Cut a marker after its first tag, but for one that all markers have, as a namespace."""
        for tag in TAG.finditer(marker):
            if not (tag[0] in self.start and tag[0] in self.end):
                return marker[: tag.end()]
        return through_first_tag(marker)

    def sees_end(self, cursor: Cursor) -> Reading[bool]:
        """Return whether the end of the run, or a tag that leads to the next call, is next."""
        if atoms(self.end) and (yield from cursor.sees(self._through_own_tag(self.end))):
            return True
        if (yield from sees_tag(cursor, *self.all)):
            return True
        return not atoms(self.end) and (yield from cursor.sees_end())

    def sees_only_markup_ahead(self, cursor: Cursor, schemas: Schemas) -> Reading[bool]:
        """Return whether these markers lead from here to a declared call, or to the output's end.

        That is much stronger evidence of a call's end than one marker, which a value may mention.
        """
        before = cursor.tell()
        found = False
        for _ in range(MAX_STRAY_PIECES):
            piece = yield from accept_piece(cursor, *self.all)
            if not piece:
                break
            opens_a_call = piece in pieces(self.start)[-1:] + pieces(self.between)[-1:]
            found = (yield from cursor.sees_end()) or (
                opens_a_call and (yield from sees_declared_name(cursor, schemas))
            )
            if found:
                break
        cursor.seek(before)
        return found
