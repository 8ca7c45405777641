"""Real xgrammar, over a vocabulary of single characters."""

import json
import string

import xgrammar

from callgate_parsers.grammar.reply import Demand, reply_grammar
from callgate_parsers.grammar.rules import Rules
from callgate_parsers.markers import TAG


def demand(tools, strict=True, **fields):
    functions = [tool["function"] for tool in tools]
    return Demand({each["name"]: Rules(each.get("parameters"), strict) for each in functions}, **fields)


class Language:
    def __init__(self, format, demand, prompt=""):
        tag = json.dumps(
            {"type": "structural_tag", "format": reply_grammar(format, demand, prompt)}, ensure_ascii=False
        )
        letters = sorted({*string.printable[:95], "\n", "é", "東", *tag})
        # Whole markers are tokens too, so that a walk through free text does write them.
        self.vocabulary = ["", *letters, *sorted(set(TAG.findall(repr(format))))]
        tokens = xgrammar.TokenizerInfo([each.encode() for each in self.vocabulary], stop_token_ids=[0])
        self._compiled = xgrammar.GrammarCompiler(tokens, max_threads=1).compile_structural_tag(tag)

    def __contains__(self, text):
        matcher = xgrammar.GrammarMatcher(self._compiled)
        return matcher.accept_string(text) and matcher.accept_token(0)

    def walk(self, rng, start="", longest=4000):
        """A random text of the language, or None if it does not end in time."""
        matcher = xgrammar.GrammarMatcher(self._compiled)
        assert matcher.accept_string(start)
        mask = xgrammar.allocate_token_bitmask(1, len(self.vocabulary))
        weights = [30 if not text else 1 if text.isalnum() else 3 for text in self.vocabulary]
        written = [start]
        while len(written) < longest:
            matcher.fill_next_token_bitmask(mask)
            words = mask[0].tolist()
            allowed = [id for id in range(len(weights)) if words[id >> 5] >> (id & 31) & 1]
            [token] = rng.choices(allowed, [weights[id] for id in allowed])
            if not token:
                return "".join(written)
            assert matcher.accept_token(token)
            written.append(self.vocabulary[token])
        return None
