"""Holding a generation to its grammar, with xgrammar."""

from functools import cached_property
from typing import Any

import torch
import xgrammar

from callgate_router.checkpoint import Checkpoint
from callgate_router.engine import Grammar

_CACHE_BYTES = 256 * 2**20


class Grammars:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    @cached_property
    def _compiler(self) -> Any:
        pieces = self._checkpoint.tokenizer.pieces
        vocabulary = [pieces[id] for id in range(self._checkpoint.vocabulary_size)]
        tokens = xgrammar.TokenizerInfo(vocabulary, stop_token_ids=list(self._checkpoint.end_tokens))
        return xgrammar.GrammarCompiler(tokens, cache_limit_bytes=_CACHE_BYTES)

    def compile(self, grammar: Grammar) -> Any:
        try:
            return self._compiler.compile_structural_tag(grammar.tag)
        except Exception as error:
            raise grammar.refusal(error) from None


class Matcher:
    def __init__(self, compiled: Any, stop_tokens: tuple[int, ...]) -> None:
        self._matcher = xgrammar.GrammarMatcher(compiled, override_stop_tokens=list(stop_tokens))
        self._mask = xgrammar.allocate_token_bitmask(1, compiled.tokenizer_info.vocab_size)

    def restrict(self, logits: torch.Tensor) -> torch.Tensor:
        allowed = logits.clone()[None]
        self._matcher.fill_next_token_bitmask(self._mask)
        xgrammar.apply_token_bitmask_inplace(allowed, self._mask)
        return allowed[0]

    def accept(self, token: int) -> None:
        self._matcher.accept_token(token)
