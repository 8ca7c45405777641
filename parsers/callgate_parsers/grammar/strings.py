"""Strings that stand unquoted and unescaped, for which xgrammar's JSON Schema support is no help."""

import re
from collections.abc import Mapping
from typing import Any

from callgate_parsers.grammar.elements import Element, free_text, regex
from callgate_parsers.markers import PLACEHOLDER

_DATE = r"[0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31|02-29)"
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](\.[0-9]+)?(Z|[+-]{_CLOCK})"
_HOST = r"[a-z0-9]+([.-][a-z0-9]+)*"
_OCTET = r"(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_HEX = "[0-9a-fA-F]"
FORMATS = {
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


def raw_string(rule: Mapping[str, Any], end: str, forbidden: str = "") -> Element:
    """A string that keeps the rule and can be told from the marker `end`. It holds no `forbidden` character."""
    if pattern := rule.get("pattern") or FORMATS.get(rule.get("format", "")):
        return regex(pattern)
    end = PLACEHOLDER.split(end.strip() or end or "\n")[0]
    if rule.keys() & {"minLength", "maxLength"}:
        banned = re.sub(r"[\\\]\[^-]", r"\\\g<0>", end[0] + forbidden).replace("\n", r"\n")
        return regex(f"[^{banned}]{{{rule.get('minLength', 0)},{rule.get('maxLength', '')}}}")
    return free_text(end, *forbidden)
