"""The kinds of body. A body is one call's name and arguments, without the markers around the call.

    json_call.py      {"name": "f", "arguments": {"n": 3}}
    named_json.py     f[ARGS]{"n": 3}
    python_call.py    f(n=3)
    gemma_call.py     f{n:3}
    tagged.py         f><parameter=n>3</parameter>

Each kind is a frozen dataclass that can read, write and constrain its bodies, as `Body` below says.
One class has all three methods, which keeps them in agreement. Read `named_json.py` first, since
it is short and whole. The other files hold parts that these are made of.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from callgate_parsers.bodies.run_markers import RunMarkers
from callgate_parsers.core.cursor import Cursor, Reading
from callgate_parsers.core.writers import CallWriter
from callgate_parsers.grammar.elements import Element
from callgate_parsers.grammar.rules import Rules


class Body(Protocol):
    """How one call's name and arguments are written."""

    @property
    def opening(self) -> str:
        """The marker with which a body begins, or "" if it begins with the tool's name."""

    @property
    def is_translated(self) -> bool:
        """Whether the arguments are written in something other than JSON."""

    def read(self, cursor: Cursor, call: CallWriter, run: RunMarkers) -> Reading[None]:
        """Read one body into `call`, or raise `Malformed`.

        `run` has the markers that can follow a body. They are not consumed.

        A body calls `call.start` as soon as it is sure that this is a call, so that the arguments
        can stream. If it raises before that, its text is treated as prose. If it raises later, the
        call is broken. Unless the body `is_translated`, the text from the cursor on is then added
        to the arguments, so it should leave the cursor at the first character that it has not
        passed to `call.write`.
        """

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        """Return the text of one body. `fields` fill the placeholders `name`, `id` and `index`."""

    def grammar(self, name: str, rules: Rules) -> Element:
        """Return the grammar of the bodies that call this tool with arguments that fit `rules`."""
