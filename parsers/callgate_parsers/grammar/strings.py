"""The grammar of a string that is written without quotes or escapes.

xgrammar's support for JSON Schema covers only JSON strings, so `pattern`, `format` and the limits
on length are turned into regular expressions here.
"""

import re
from collections.abc import Mapping
from typing import Any

from callgate_parsers.core.markers import PLACEHOLDER
from callgate_parsers.grammar.elements import Element, free_text, regex

_DAYS_TO_28 = r"(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])"
_DAYS_29_AND_30 = r"(0[13-9]|1[0-2])-(29|30)"
_DAY_31 = r"(0[13578]|1[02])-31"
_DATE = rf"[0-9]{{4}}-({_DAYS_TO_28}|{_DAYS_29_AND_30}|{_DAY_31}|02-29)"
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](\.[0-9]+)?(Z|[+-]{_CLOCK})"
_HOST = r"[a-z0-9]+([.-][a-z0-9]+)*"
_OCTET = r"(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_HEX = "[0-9a-fA-F]"

# The values of JSON Schema's `format` that are enforced.
STRING_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": r"P([0-9]+[YMWD])*([0-9]+[YMWD]|T([0-9]+[HMS])+)",
    "email": rf"[A-Za-z0-9_+-]+(\.[A-Za-z0-9_+-]+)*@{_HOST}",
    "hostname": _HOST,
    "ipv4": rf"{_OCTET}(\.{_OCTET}){{3}}",
    "ipv6": rf"({_HEX}{{0,4}}:){{2,7}}{_HEX}{{0,4}}",
    "uri": r"[a-z][a-z0-9+.-]*:[A-Za-z0-9._~:/?#@!$&()*+,;=%-]*",
    "uuid": rf"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
}


def raw_string(rule: Mapping[str, Any], end_marker: str, forbidden: str = "") -> Element:
    """Return the grammar of a string that fits the rule and is followed by `end_marker`.

    The string cannot contain that marker or any `forbidden` character, unless the rule has a
    pattern or a format, which is used as it is.
    """
    if pattern := rule.get("pattern") or STRING_FORMATS.get(rule.get("format", "")):
        return regex(pattern)
    terminator = end_marker.strip() or end_marker or "\n"
    terminator = PLACEHOLDER.split(terminator)[0]
    if "minLength" not in rule and "maxLength" not in rule:
        return free_text(terminator, *forbidden)
    # Free text has no length, and a character class cannot exclude a whole marker. So the
    # marker's first character is excluded instead.
    excluded = _escape_for_character_class(terminator[0] + forbidden)
    min_length = rule.get("minLength", 0)
    max_length = rule.get("maxLength", "")
    return regex(f"[^{excluded}]{{{min_length},{max_length}}}")


def _escape_for_character_class(characters: str) -> str:
    return re.sub(r"[\\\]\[^-]", r"\\\g<0>", characters).replace("\n", r"\n")
