"""Holding a generation to its grammar, with xgrammar."""

from functools import cached_property
from typing import Any

import torch
import xgrammar

from callgate_deployments.engines.grammar_trial import tokenizer_info
from callgate_router.core.engine import Grammar
from callgate_router.core.errors import grammar_dead_end
from callgate_router.models.checkpoint import Checkpoint

_CACHE_BYTES = 256 * 2**20


class GrammarCompiler:
    """Compiles grammars for one model's vocabulary, and caches the results."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    @cached_property
    def _compiler(self) -> Any:
        vocabulary = tokenizer_info(self._checkpoint)
        return xgrammar.GrammarCompiler(vocabulary, cache_limit_bytes=_CACHE_BYTES)

    def compile(self, grammar: Grammar) -> Any:
        return self._compiler.compile_structural_tag(grammar.tag)


class GrammarMatcher:
    """One generation's place in its grammar."""

    def __init__(self, compiled: Any, stop_tokens: tuple[int, ...]) -> None:
        self._matcher = xgrammar.GrammarMatcher(compiled, override_stop_tokens=list(stop_tokens))
        self._mask = xgrammar.allocate_token_bitmask(1, compiled.tokenizer_info.vocab_size)

    def restrict(self, logits: torch.Tensor) -> torch.Tensor:
        """A copy in which the tokens that the grammar forbids next cannot be chosen."""
        allowed = logits.clone()[None]
        self._matcher.fill_next_token_bitmask(self._mask)
        if not self._mask.any():
            raise grammar_dead_end()
        xgrammar.apply_token_bitmask_inplace(allowed, self._mask)
        return allowed[0]

    def accept(self, token: int) -> None:
        if not self._matcher.accept_token(token):
            raise grammar_dead_end()
