"""Escaping a client's text, so that it is never read as control tokens.

Before the template runs, a secret is inserted into any text that spells a control token:
`<|im_end|>` becomes `<SECRET|im_end|>`. Every control token in the rendered prompt is then one that
the template wrote. The secret is removed again just before the text is tokenized.
"""

import secrets
from collections.abc import Collection
from typing import Any

import msgspec

from callgate_router.models.tokenizers.patterns import any_of


class ControlTokenEscaper:
    """Escapes the given control tokens in text and in JSON. With no tokens it changes nothing."""

    def __init__(self, control_tokens: Collection[str]) -> None:
        self._tokens = any_of(control_tokens)
        # Digits pass unchanged through all of a template's filters, and through JSON.
        self._secret = f"{secrets.randbits(96):030}"
        # For speed: most text has no control token, which a search for one of these shows.
        self._first_character = any_of(token[0] for token in control_tokens)
        self._first_two_characters = any_of(token[:2] for token in control_tokens)
        self._prefixes = {
            token[:length] for token in control_tokens for length in range(1, len(token))
        }
        self._longest_token = max(map(len, control_tokens), default=1)

    def escape(self, text: str, allowed: Collection[str] = ()) -> str:
        """Return the text with its control tokens escaped, except for those in `allowed`."""
        if not (text and self._first_character.search(text)):
            return text
        offsets = self._offsets_in_whole_tokens(text, allowed) + self._offsets_in_last_prefix(text)
        if not offsets:
            return text
        offsets.sort()
        spans = zip([0, *offsets], [*offsets, None], strict=True)
        return self._secret.join(text[start:stop] for start, stop in spans)

    def escape_json(self, value: Any) -> Any:
        """Return a JSON value with every key and string escaped."""
        if self._first_two_characters.search(msgspec.json.encode(value).decode()):
            return self._escape_nested(value)
        return value

    def unescape(self, text: str) -> str:
        return text.replace(self._secret, "")

    def split(self, prompt: str) -> list[str]:
        """Split a rendered prompt into text and unescaped control tokens in turn, text first."""
        return self._tokens.split(prompt)

    def _offsets_in_whole_tokens(self, text: str, allowed: Collection[str]) -> list[int]:
        """Return the offset after each token's first character. Tokens may overlap."""
        offsets = []
        match = self._tokens.search(text)
        while match:
            offset = match.start() + 1
            if match[0] not in allowed:
                offsets.append(offset)
            match = self._tokens.search(text, offset)
        return offsets

    def _offsets_in_last_prefix(self, text: str) -> list[int]:
        """Return the same for a token's prefix at the end, which the next message could complete.

        Trailing whitespace does not count, since a template may trim it.
        """
        end = len(text.rstrip())
        candidates = self._first_character.finditer(text, max(0, end - self._longest_token), end)
        return [match.end() for match in candidates if text[match.start() : end] in self._prefixes]

    def _escape_nested(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.escape(key): self._escape_nested(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._escape_nested(item) for item in value]
        return self.escape(value) if isinstance(value, str) else value
