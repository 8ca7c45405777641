"""This module finds the fields of a request that Callgate does not know, so `LLM` can warn of them.

Over HTTP they are ignored in silence, since clients send many that only other servers use. In a
Python call, such a field is most likely a typing mistake.
"""

from collections.abc import Iterable
from functools import cache

import msgspec

from callgate_parsers.core.spelling import suggest

# OpenAI's API has these. A body that does not declare one ignores it, with no warning.
_IGNORED_ON_PURPOSE = frozenset(
    {
        "metadata",
        "modalities",
        "moderation",
        "prediction",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "service_tier",
        "store",
        "user",
        "verbosity",
        "web_search_options",
    }
)


def describe_unknown_fields(names: Iterable[str], body_type: type[msgspec.Struct]) -> list[str]:
    """Return a message for each name that is not a field of such a body."""
    known = _known_fields(body_type)
    return [
        f"The unknown field {name!r} is ignored{suggest(name, known) or '.'}"
        for name in names
        if name not in known
    ]


@cache
def _known_fields(body_type: type[msgspec.Struct]) -> tuple[str, ...]:
    """Return the names in a fixed order, so that a tie between suggestions always ends alike."""
    declared = {field.encode_name for field in msgspec.structs.fields(body_type)}
    return tuple(sorted(declared | _IGNORED_ON_PURPOSE))
