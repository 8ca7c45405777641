"""Trying a grammar with xgrammar, to learn what it would cost an engine. It runs in a sandbox.

Before each step, an engine computes a *mask* for every constrained sequence: the set of tokens that
may come next. All sequences wait for that, and for an ambiguous grammar it can take minutes. So the
trial writes random replies that fit the grammar, and times their masks.

xgrammar takes seconds to import, so only the sandbox's processes import it.
"""

import random
import re
import signal
import statistics
import time
from typing import Any

from huggingface_hub.utils.tqdm import disable_progress_bars

from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import GrammarVerdict
from callgate_router.models.checkpoint import Checkpoint

_COMPILER_THREADS = 4
# In tokens. Short walks find different branches, and the long one gets past a cheap beginning.
_WALK_LENGTHS = (128,) * 7 + (4096,)
_WALKING_S = 0.5  # No further mask is begun after this long.
_SOURCE_LOCATION = re.compile(r"^\[[\d:]+\] \S+: ")  # xgrammar's messages begin with one.
_MAX_PROBLEM_CHARACTERS = 300

_vocabulary: Any = None  # xgrammar's `TokenizerInfo`, which workers get from the fork server.


class _Unusable(Exception):
    """The grammar must not reach an engine. The message says why."""


def tokenizer_info(checkpoint: Checkpoint) -> Any:
    """Return a model's vocabulary as xgrammar needs it."""
    import xgrammar

    pieces = checkpoint.tokenizer.pieces
    vocabulary = [pieces[id] for id in range(checkpoint.vocabulary_size)]
    return xgrammar.TokenizerInfo(vocabulary, stop_token_ids=list(checkpoint.end_tokens))


def load_vocabulary(config: ModelConfig) -> None:
    global _vocabulary
    disable_progress_bars()
    _vocabulary = tokenizer_info(Checkpoint(config))


def try_grammar(tag: str, max_mask_s: float) -> GrammarVerdict:
    """Compile a structural tag, and time its masks. `load_vocabulary` must have run."""
    try:
        walker = _Walker(_compile(tag), max_mask_s)
        walks_that_got_on = [walker.walk(length) for length in _WALK_LENGTHS if walker.has_time]
        if not any(walks_that_got_on):
            raise _Unusable("no text can fit it")
    except _Unusable as problem:
        return GrammarVerdict(str(problem))
    return GrammarVerdict(mask_s=statistics.mean(walker.mask_times))


def _compile(tag: str) -> Any:
    import xgrammar

    compiler = xgrammar.GrammarCompiler(_vocabulary, max_threads=_COMPILER_THREADS)
    try:
        return compiler.compile_structural_tag(tag)
    except Exception as error:
        reason = _SOURCE_LOCATION.sub("", str(error)).strip().rstrip(".")
        raise _Unusable(reason[:_MAX_PROBLEM_CHARACTERS]) from None


class _Walker:
    """Writes random replies that fit one grammar. They are the same in every trial."""

    def __init__(self, compiled: Any, max_mask_s: float) -> None:
        import numpy

        self.mask_times: list[float] = []
        self._compiled = compiled
        self._max_mask_s = max_mask_s
        self._random = random.Random(0)
        self._deadline = time.thread_time() + _WALKING_S
        self._mask = numpy.zeros((1, (_vocabulary.vocab_size + 31) // 32), numpy.int32)
        self._mask_words = self._mask[0].view(numpy.uint32)  # Each has the bits of 32 tokens.

    @property
    def has_time(self) -> bool:
        return time.thread_time() < self._deadline

    def walk(self, max_tokens: int) -> bool:
        """Write one reply, or its beginning. Return False if it got to where no token fits."""
        import xgrammar

        matcher = xgrammar.GrammarMatcher(self._compiled)
        for _ in range(max_tokens):
            self._fill_mask(matcher)
            if not self._mask_words.any():
                return False
            token = self._random_token_that_goes_on()
            if token is None or not self.has_time:
                break
            matcher.accept_token(token)
        return True

    def _fill_mask(self, matcher: Any) -> None:
        seconds = self._timed_mask(matcher)
        if seconds > self._max_mask_s:  # The machine may have been busy, so it gets another try.
            seconds = min(seconds, self._timed_mask(matcher))
        if seconds > self._max_mask_s:
            raise _Unusable(
                f"finding the tokens that may come next takes {1000 * seconds:.0f} ms, "
                f"and the limit is {1000 * self._max_mask_s:g} ms"
            )
        self.mask_times.append(seconds)

    def _timed_mask(self, matcher: Any) -> float:
        # This timer's signal kills the worker, so that a hopeless mask is not waited for.
        signal.setitimer(signal.ITIMER_VIRTUAL, max(0.5, 10 * self._max_mask_s))
        started_at = time.thread_time()
        matcher.fill_next_token_bitmask(self._mask)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        return time.thread_time() - started_at

    def _random_token_that_goes_on(self) -> int | None:
        """Return a token that the mask allows, or None if it allows only the end of the reply."""
        words = self._mask_words
        for token in _vocabulary.stop_token_ids:
            words[token // 32] &= 0xFFFFFFFF ^ (1 << token % 32)
        [places] = words.nonzero()
        if not len(places):
            return None
        place = int(places[self._random.randrange(len(places))])
        bits = [bit for bit in range(32) if int(words[place]) >> bit & 1]
        return 32 * place + self._random.choice(bits)
