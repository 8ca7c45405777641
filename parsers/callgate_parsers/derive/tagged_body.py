"""The recogniser of tagged bodies. It compares what the template writes around two values of each type."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from callgate_parsers.bodies.tag import Tag
from callgate_parsers.bodies.tagged import Tagged
from callgate_parsers.derive.literal_bodies import sorts_keys
from callgate_parsers.derive.probes import FIRST, ProbeCall
from callgate_parsers.derive.shape import Samples, Shape, name_place, values_end
from callgate_parsers.markers import common_end, common_start, fill
from callgate_parsers.values.schema import ANY_KIND, kind_of

_KEY, _NEXT_KEY = FIRST.arguments
_TYPED = (7301, 73.25, True, None, ["Qzitem"], {"qzinner": "Qzitem"})
_AWKWARD = 'Qza <b> & "c"\nQzd'


def tagged(samples: Samples) -> Shape:
    opening, _, middle, _ = _gaps(samples, "Qzvalue", "Qzvalue")
    infix = opening.removesuffix(common_end(opening, middle))
    plain, separator = _tag(samples, infix, "Qzvalue", "Qzvalue")
    kinds: defaultdict[Tag, set[str]] = defaultdict(set, {plain: {"string"}})
    for value in _TYPED:
        kinds[_typed_tag(samples, infix, value) or plain].add(kind_of(value))
    if awkward := _awkward_tag(samples, infix):
        kinds[awkward] |= kinds.pop(plain) if awkward.escapes else {"string"}
    tags = [replace(tag, kinds=frozenset(each) if len(kinds) > 1 else ANY_KIND) for tag, each in kinds.items()]
    python = "True" in _with(samples, True) or repr(_TYPED[4]) in _with(samples, _TYPED[4])
    body = Tagged(infix, tuple(tags), separator, python, _item_key(samples, plain), sorts_keys(samples))

    def span(text: str, call: ProbeCall) -> tuple[int, int]:
        rest = text[values_end(text, call) :]
        return name_place(text, call), len(text) - len(rest.removeprefix(fill(plain.end, key=max(call.arguments))))

    return Shape(body, span)


def _with(samples: Samples, value: object) -> str:
    return samples.of(FIRST.having(**dict.fromkeys(FIRST.arguments, value)))


def _gaps(samples: Samples, value: object, spelling: str) -> list[str]:
    """The texts in `NAME … KEY … VALUE … KEY`, and after the second value."""
    text, spelled = _with(samples, value), re.escape(spelling)
    # The value is the last such text before the next key, since a tag may say `string="true"`.
    pattern = rf"{FIRST.name}(.*?){_KEY}(.*){spelled}(.*?){_NEXT_KEY}.*{spelled}(.*)"
    if not (found := re.compile(pattern, re.DOTALL).match(text, name_place(text, FIRST))):
        raise ValueError("the values are not written as they are")
    return [samples.masked(gap) for gap in found.groups()]


def _tag(samples: Samples, infix: str, value: object, spelling: str) -> tuple[Tag, str]:
    """The tag, and what separates two of them."""
    opening, assign, middle, closing = _gaps(samples, value, spelling)
    start = opening.removeprefix(infix)
    between = middle.removesuffix(start)
    end = common_start(between, closing)
    return Tag(start, assign, end), between.removeprefix(end)


def _typed_tag(samples: Samples, infix: str, value: object) -> Tag | None:
    for spelling in (repr(value), json.dumps(value), json.dumps(value, separators=(",", ":"))):
        with suppress(ValueError):
            return _tag(samples, infix, value, spelling)[0]
    return None


def _awkward_tag(samples: Samples, infix: str) -> Tag | None:
    """A string with markup in it may be escaped, or get a wrapper such as CDATA."""
    found = re.search("Qza.*?Qzd", _with(samples, _AWKWARD), re.DOTALL)
    if not found:
        return None
    tag = _tag(samples, infix, _AWKWARD, found[0])[0]
    return replace(tag, escapes="json" if '\\"' in found[0] else "xml" if "&amp;" in found[0] else "")


def _item_key(samples: Samples, tag: Tag) -> str:
    before = _with(samples, _TYPED[4]).partition(_KEY)[2].partition("Qzitem")[0]
    found = re.search(rf"{re.escape(tag.start.strip())}(\w+){re.escape(tag.assign.strip())}\s*$", before)
    return found[1] if found else ""
