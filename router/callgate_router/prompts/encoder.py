"""A rendered prompt as token ids: cut into parts, of which only the new ones are encoded."""

from callgate_router.ids import Ids, join
from callgate_router.prompts.guard import Guard
from callgate_router.tokenizers.cache import IdCache
from callgate_router.tokenizers.hugging_face import HuggingFaceTokenizer
from callgate_router.tokenizers.patterns import any_of

_SHORTEST_PART = 256  # Characters. Looking up every header and marker would cost more than it saves.
_NEIGHBOURS = ("", "a", " ", "a b ", " b", "\n", ".\n\n", "\n b", "é東")


class PromptEncoder:
    def __init__(self, tokenizer: HuggingFaceTokenizer, cache: IdCache, guarded: bool, sample: str) -> None:
        """`sample` is text that the template wrote. Prompts are cut before the control tokens in it."""
        self.guard = Guard(tokenizer.controls if guarded else ())
        self._tokenizer = tokenizer
        self._cache = cache
        self._segments = tokenizer.segments if guarded else None
        written = set(any_of(tokenizer.controls).findall(sample))
        self._cuts = any_of(token for token in written if self._is_a_seam(token, written))

    def _is_a_seam(self, token: str, others: set[str]) -> bool:
        """Whether the text before this token never changes the ids from it on, nor they those before."""
        if any(token in other[1:] or other.endswith(token[0]) for other in self._tokenizer.added.values()):
            return False
        encode = self._tokenizer.encode
        return all(
            encode(before + token + after) == encode(before) + encode(token + after)
            for before in (*_NEIGHBOURS, *others)
            for after in _NEIGHBOURS
        )

    def encode(self, prompt: str, scope: str | None) -> Ids:
        parts, start = [], 0
        while found := self._cuts.search(prompt, start + _SHORTEST_PART):
            parts.append(prompt[start : found.start()])
            start = found.start()
        return join(self._cache.ids([*parts, prompt[start:]], scope, self._encode_new))

    def _encode_new(self, parts: list[str]) -> list[list[int]]:
        encoded = self._tokenizer.encode_each([self.guard.lift(part) for part in parts])
        return [self._unforged(part, ids) for part, ids in zip(parts, encoded, strict=True)]

    def _unforged(self, part: str, ids: list[int]) -> list[int]:
        """Counting also catches text that only becomes a control token once the tokenizer has normalised it."""
        if not self._segments:
            return ids
        segments = self.guard.controls.split(part)
        controls = self._tokenizer.controls
        written = [controls[token] for token in segments[1::2]]
        is_control = self._segments.control_ids.__contains__
        has_unknown = self._tokenizer.reference.unk_token_id in ids
        if list(filter(is_control, ids)) == list(filter(is_control, written)) and not has_unknown:
            return ids
        return self._segments.encode([self.guard.lift(segment) for segment in segments])
