"""Keeping a client's text from being read as control tokens.

Before the template runs, a secret is put inside whatever spells a control token, so that it no longer does. Every
control token in the rendered prompt is then the template's own. The secret comes out again just before encoding.
"""

import secrets
from collections.abc import Collection
from typing import Any

import msgspec

from callgate_router.tokenizers.patterns import any_of


class Guard:
    def __init__(self, controls: Collection[str]) -> None:
        self.controls = any_of(controls)
        self._secret = f"{secrets.randbits(96):030}"  # Digits pass through every filter and escape unchanged.
        self._openings = any_of(control[:2] for control in controls)
        self._firsts = any_of(control[0] for control in controls)
        self._beginnings = {control[:length] for control in controls for length in range(1, len(control))}
        self._longest = max(map(len, controls), default=1)

    def text(self, text: str, allowed: Collection[str] = ()) -> str:
        """Guard whole tokens, and the beginning of one at the end, which whatever comes next could complete."""
        if not (text and self._firsts.search(text)):
            return text
        places = []
        found = self.controls.search(text)
        while found:
            if found[0] not in allowed:
                places.append(found.start() + 1)
            found = self.controls.search(text, found.start() + 1)
        end = len(text.rstrip())
        for first in self._firsts.finditer(text, max(0, end - self._longest), end):
            if text[first.start() : end] in self._beginnings:
                places.append(first.end())
        if not places:
            return text
        places.sort()
        return self._secret.join(text[start:stop] for start, stop in zip([0, *places], [*places, None], strict=True))

    def json(self, value: Any) -> Any:
        """Guard every key and string. Most values have nothing like a control token, which one search shows."""
        return self._walk(value) if self._openings.search(msgspec.json.encode(value).decode()) else value

    def _walk(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._walk(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._walk(each) for each in value]
        return self.text(value) if isinstance(value, str) else value

    def lift(self, text: str) -> str:
        return text.replace(self._secret, "")
