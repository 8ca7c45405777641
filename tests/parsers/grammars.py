"""Testing grammars with real xgrammar, over a vocabulary of single characters and tags."""

import json
import string

import xgrammar

from callgate_parsers.core.markers import TAG
from callgate_parsers.formats.reply_grammar import Demand, reply_grammar
from callgate_parsers.grammar.rules import Rules

STOP_TOKEN = 0
PRINTABLE_ASCII = string.digits + string.ascii_letters + string.punctuation + " "
BITS_PER_MASK_WORD = 32


def demand(tools, strict=True, **fields):
    """Return the `Demand` of a request that declares these tools."""
    functions = [tool["function"] for tool in tools]
    rules = {function["name"]: Rules(function.get("parameters"), strict) for function in functions}
    return Demand(rules, **fields)


class Language:
    """The replies that a format's grammar allows. `text in language` tests one."""

    def __init__(self, format, demand, prompt=""):
        grammar = {"type": "structural_tag", "format": reply_grammar(format, demand, prompt)}
        grammar_json = json.dumps(grammar, ensure_ascii=False)
        characters = sorted({*PRINTABLE_ASCII, "\n", "é", "東", *grammar_json})
        # Whole tags are tokens too, so that a walk through free text does write them.
        tags = sorted(set(TAG.findall(repr(format))))
        self._vocabulary = ["", *characters, *tags]  # The empty text is `STOP_TOKEN`.
        tokenizer_info = xgrammar.TokenizerInfo(
            [text.encode() for text in self._vocabulary], stop_token_ids=[STOP_TOKEN]
        )
        compiler = xgrammar.GrammarCompiler(tokenizer_info, max_threads=1)
        self._compiled = compiler.compile_structural_tag(grammar_json)

    def __contains__(self, text):
        matcher = xgrammar.GrammarMatcher(self._compiled)
        return matcher.accept_string(text) and matcher.accept_token(STOP_TOKEN)

    def walk(self, rng, max_tokens=4000):
        """Return a random text of the language, or None if it does not end within `max_tokens`."""
        matcher = xgrammar.GrammarMatcher(self._compiled)
        mask = xgrammar.allocate_token_bitmask(1, len(self._vocabulary))
        weights = [_weight(text) for text in self._vocabulary]
        written = []
        while len(written) < max_tokens:
            matcher.fill_next_token_bitmask(mask)
            allowed = _allowed_tokens(mask, len(self._vocabulary))
            [token] = rng.choices(allowed, [weights[id] for id in allowed])
            if token == STOP_TOKEN:
                return "".join(written)
            assert matcher.accept_token(token)
            written.append(self._vocabulary[token])
        return None


def _weight(text):
    """Return how likely a walk is to pick a token. Favouring the stop and symbols ends it soon."""
    if not text:
        return 30
    return 1 if text.isalnum() else 3


def _allowed_tokens(mask, vocabulary_size):
    words = mask[0].tolist()
    return [
        id
        for id in range(vocabulary_size)
        if (words[id // BITS_PER_MASK_WORD] >> (id % BITS_PER_MASK_WORD)) & 1
    ]
