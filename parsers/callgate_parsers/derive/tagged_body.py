"""The recogniser of tagged bodies.

It renders a call with two arguments, and looks at the gaps between the probe's words:

    qzfirst><param=qzkeya>VALUE</param><param=qzkeyb>VALUE</param></function>
           ^^^^^^^^      ^     ^^^^^^^^^^^^^^^            ^^^^^^^^^^^^^^^^^^^
           opening       assign     middle                      closing

What the opening and the middle both end with is the tag's start, `<param=`. What the middle and the
closing both begin with is the tag's end, `</param>`. The rest of the opening is the body's infix,
and the rest of the middle is its separator.

This is repeated for a value of each type, since a template may have other markers for some.
"""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from callgate_parsers.bodies.tag import Tag
from callgate_parsers.bodies.tagged import Tagged
from callgate_parsers.core.comparison import common_prefix, common_suffix
from callgate_parsers.core.markers import fill, is_distinctive
from callgate_parsers.core.schema import json_type_of
from callgate_parsers.derive.probes import FIRST, KEY_A, KEY_B, ProbeCall
from callgate_parsers.derive.samples import (
    CallSamples,
    RecognisedBody,
    Span,
    last_key,
    last_value_end,
    name_start,
)

_PLAIN_STRING = "Qzvalue"
_ITEM = "Qzitem"
_ARRAY = [_ITEM]
_OTHER_VALUES = (7301, 73.25, True, None, _ARRAY, {"qzinner": _ITEM})
_MARKUP_STRING = 'Qza <b> & "c"\nQzd'
_MARKUP_STRING_HOWEVER_ESCAPED = re.compile("Qza.*?Qzd", re.DOTALL)


class _Gaps(NamedTuple):
    """The texts between a probe's words, as the picture above names them."""

    opening: str
    assign: str
    middle: str
    closing: str


def recognise_tagged(samples: CallSamples) -> RecognisedBody:
    """Recognise a name, and then each key and its raw value between markers."""
    gaps = _find_gaps(samples, _PLAIN_STRING, spelling=_PLAIN_STRING)
    infix = gaps.opening.removesuffix(common_suffix(gaps.opening, gaps.middle))
    plain_tag = _tag_from(gaps, infix)
    if infix == "(" and not is_distinctive(gaps.assign + gaps.middle):
        raise ValueError("this is a Python call, whose model may write any literal")
    body = Tagged(
        infix=infix,
        tags=_find_tags(samples, infix, plain_tag),
        separator=gaps.middle.removesuffix(plain_tag.start).removeprefix(plain_tag.end),
        python="True" in _render(samples, True) or repr(_ARRAY) in _render(samples, _ARRAY),
        item_key=_find_item_key(samples, plain_tag),
        sorts_keys=samples.sorts_keys(),
    )

    def find_span(text: str, call: ProbeCall) -> Span:
        end = last_value_end(text, call)
        end_marker = fill(plain_tag.end, key=last_key(call))
        if text.startswith(end_marker, end):
            end += len(end_marker)
        return name_start(text, call), end

    return RecognisedBody(body, find_span)


def _render(samples: CallSamples, value: object) -> str:
    """Return the text of a call whose two arguments both have this value."""
    return samples.render_arguments({KEY_A: value, KEY_B: value})


def _find_gaps(samples: CallSamples, value: object, spelling: str) -> _Gaps:
    """Return the gaps around a value. Raise `ValueError` if the template spells it otherwise."""
    text = _render(samples, value)
    spelled = re.escape(spelling)
    # The value is the last such text before the next key, since a tag may say `string="true"`.
    pattern = rf"{FIRST.name}(.*?){KEY_A}(.*){spelled}(.*?){KEY_B}.*{spelled}(.*)"
    found = re.compile(pattern, re.DOTALL).match(text, name_start(text, FIRST))
    if not found:
        raise ValueError("the values are not written as they are")
    return _Gaps(*map(samples.to_marker, found.groups()))


def _tag_from(gaps: _Gaps, infix: str) -> Tag:
    start = gaps.opening.removeprefix(infix)
    end = common_prefix(gaps.middle.removesuffix(start), gaps.closing)
    return Tag(start, gaps.assign, end)


def _find_tags(samples: CallSamples, infix: str, plain_tag: Tag) -> tuple[Tag, ...]:
    """Return every tag that the template uses. If there are several, each lists its types."""
    types_of_tag: defaultdict[Tag, set[str]] = defaultdict(set)
    types_of_tag[plain_tag].add("string")
    for value in _OTHER_VALUES:
        tag = _find_tag_of_value(samples, infix, value) or plain_tag
        types_of_tag[tag].add(json_type_of(value))
    markup_tag = _find_tag_of_markup(samples, infix)
    if markup_tag and markup_tag.escapes:
        # It takes the plain tag's place, whose probes merely had nothing to escape.
        plain_types = types_of_tag.pop(plain_tag)
        types_of_tag[markup_tag] |= plain_types
    elif markup_tag:
        types_of_tag[markup_tag].add("string")
    if len(types_of_tag) == 1:
        return tuple(types_of_tag)
    return tuple(replace(tag, kinds=frozenset(types)) for tag, types in types_of_tag.items())


def _find_tag_of_value(samples: CallSamples, infix: str, value: object) -> Tag | None:
    """Return the tag around a value, if the template spells that as Python or JSON does."""
    for spelling in (repr(value), json.dumps(value), json.dumps(value, separators=(",", ":"))):
        with suppress(ValueError):
            return _tag_from(_find_gaps(samples, value, spelling), infix)
    return None


def _find_tag_of_markup(samples: CallSamples, infix: str) -> Tag | None:
    """Return the tag around a string with markup in it, which may be escaped or put in CDATA."""
    found = _MARKUP_STRING_HOWEVER_ESCAPED.search(_render(samples, _MARKUP_STRING))
    if not found:
        return None
    spelling = found[0]
    tag = _tag_from(_find_gaps(samples, _MARKUP_STRING, spelling), infix)
    if '\\"' in spelling:
        return replace(tag, escapes="json")
    if "&amp;" in spelling:
        return replace(tag, escapes="xml")
    return tag


def _find_item_key(samples: CallSamples, tag: Tag) -> str:
    """Return the key of an array's items if each gets a tag of its own, or else an empty string."""
    after_key = _render(samples, _ARRAY).partition(KEY_A)[2]
    before_item = after_key.partition(_ITEM)[0]
    start = re.escape(tag.start.strip())
    assign = re.escape(tag.assign.strip())
    found = re.search(rf"{start}(\w+){assign}\s*$", before_item)
    return found[1] if found else ""
