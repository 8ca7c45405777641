"""Tokenizing a rendered prompt. It is cut into parts, and only the uncached ones are tokenized."""

from functools import partial

from callgate_router.core.ids import Ids, join_ids
from callgate_router.models.prompts.escaping import ControlTokenEscaper
from callgate_router.models.tokenizers.cache import IdCache
from callgate_router.models.tokenizers.hugging_face import HuggingFaceTokenizer
from callgate_router.models.tokenizers.patterns import any_of
from callgate_router.models.tokenizers.windows import encode_within

# Looking up every header and marker by itself would cost more than it saves.
_MIN_PART_CHARACTERS = 256
# What is put on either side of a token, to find out whether a cut before it changes any ids.
_PROBE_TEXTS = ("", "a", " ", "a b ", " b", "\n", ".\n\n", "\n b", "é東")


class PromptEncoder:
    """Turns the text that a template rendered into ids, and keeps what was escaped as text.

    `template_sample` is text that the template wrote. Prompts are cut before the control tokens in
    it, so the earlier turns of a conversation make the same parts in every request.
    """

    def __init__(
        self,
        tokenizer: HuggingFaceTokenizer,
        cache: IdCache,
        allow_control_tokens: bool,
        template_sample: str,
    ) -> None:
        self.escaper = ControlTokenEscaper(() if allow_control_tokens else tokenizer.control_tokens)
        self._tokenizer = tokenizer
        self._cache = cache
        self._segment_encoder = None if allow_control_tokens else tokenizer.segment_encoder
        template_tokens = set(any_of(tokenizer.control_tokens).findall(template_sample))
        cut_tokens = [
            token for token in template_tokens if self._can_cut_before(token, template_tokens)
        ]
        self._cut_points = any_of(cut_tokens)
        self._cut_ids = {tokenizer.control_tokens[token] for token in cut_tokens}

    def has_cut_point(self, ids: Ids) -> bool:
        """Whether what follows these ids is encoded alike, whatever comes before them."""
        return not self._cut_ids.isdisjoint(ids)

    def encode(self, prompt: str, scope: str | None, max_tokens: int) -> Ids:
        parts = []
        start = 0
        while cut := self._cut_points.search(prompt, start + _MIN_PART_CHARACTERS):
            parts.append(prompt[start : cut.start()])
            start = cut.start()
        parts.append(prompt[start:])
        encode = partial(encode_within, encode=self._encode_parts, max_tokens=max_tokens)
        return join_ids(self._cache.get_or_encode(parts, scope, encode))

    def _can_cut_before(self, token: str, template_tokens: set[str]) -> bool:
        """Whether the two sides of a cut before this token get the same ids apart as together."""
        added_tokens = self._tokenizer.added_tokens.values()
        may_overlap = any(token in added[1:] or added.endswith(token[0]) for added in added_tokens)
        if may_overlap:
            return False
        encode = self._tokenizer.encode
        return all(
            encode(before + token + after) == encode(before) + encode(token + after)
            for before in (*_PROBE_TEXTS, *template_tokens)
            for after in _PROBE_TEXTS
        )

    def _encode_parts(self, parts: list[str]) -> list[list[int]]:
        encoded = self._tokenizer.encode_batch([self.escaper.unescape(part) for part in parts])
        return [self._keep_text_as_text(*pair) for pair in zip(parts, encoded, strict=True)]

    def _keep_text_as_text(self, part: str, ids: list[int]) -> list[int]:
        """Return `ids` if the template wrote all their control tokens, or else encode again.

        Comparing the ids also catches text that becomes a control token only once the tokenizer has
        normalised it. The unknown token cannot be compared, since ordinary text gives it too.
        """
        if not self._segment_encoder:
            return ids
        segments = self.escaper.split(part)
        control_tokens = self._tokenizer.control_tokens
        template_ids = [control_tokens[token] for token in segments[1::2]]
        # For speed: with a built-in method, `filter` runs no Python code for each token.
        is_control = self._segment_encoder.control_ids.__contains__
        same_controls = list(filter(is_control, ids)) == list(filter(is_control, template_ids))
        if same_controls and self._tokenizer.reference.unk_token_id not in ids:
            return ids
        return self._segment_encoder.encode([self.escaper.unescape(text) for text in segments])
