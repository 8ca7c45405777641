"""Token ids to text, one at a time."""

import codecs

from callgate_router.models.tokenizers import Tokenizer


class Detokenizer:
    """Turns one sequence's tokens into text, and leaves out the `hidden` ones.

    A character whose bytes are split between tokens comes out with its last byte, or never.
    `continues` says that the text goes on from the prompt's, so that a leading space is kept.
    """

    __slots__ = ("_at_start", "_continues", "_hidden", "_pieces", "_tokenizer", "_undecoded")

    def __init__(self, tokenizer: Tokenizer, hidden: frozenset[int], continues: bool) -> None:
        self._pieces = tokenizer.pieces
        self._tokenizer = tokenizer
        self._hidden = hidden
        self._continues = continues
        self._at_start = not continues
        self._undecoded = b""

    def restarted(self, hides_tokens: bool = True) -> "Detokenizer":
        """Return one that reads the same sequence from its start."""
        hidden = self._hidden if hides_tokens else frozenset()
        return Detokenizer(self._tokenizer, hidden, self._continues)

    @property
    def is_within_character(self) -> bool:
        return bool(self._undecoded)

    def add(self, token: int) -> str:
        """The text that this token completes, which may be empty."""
        if token in self._hidden:
            return ""
        data = self._undecoded + self._pieces[token]
        if self._at_start:
            self._at_start = False
            # SentencePiece begins every text with a space that is not part of it.
            if data.startswith(b" ") and self._tokenizer.decode([token]).encode() == data[1:]:
                data = data[1:]
        if data.isascii():  # For speed.
            return data.decode()
        text, used = codecs.utf_8_decode(data, "replace", False)
        self._undecoded = data[used:]
        return text
