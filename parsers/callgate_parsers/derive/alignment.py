"""Finding where the model's own output begins in a rendered turn.

Ideally a rendered turn is the generation prompt followed by the output. In practice templates write
the two a little differently, so they have to be aligned.
"""

from callgate_parsers.core.comparison import common_prefix_length, lexemes
from callgate_parsers.core.cursor import cursor_over


def split_off_prompt(prompt: str, turn: str) -> tuple[str, str]:
    """Take off what both begin with, ignoring whitespace, and return what is left of each.

    What is left of the turn is the model's output. What is left of the prompt is text that past
    turns lack, such as a `<think>` that opens reasoning. Usually that is "".
    """
    prompt_words = _visible_lexemes(prompt)
    turn_words = _visible_lexemes(turn)
    shared = common_prefix_length(prompt_words, turn_words)
    prompt_count = shared
    turn_count = shared
    # Some prompts put instructions before the assistant's header, and a past turn has only the
    # header. Then the turn goes on with the prompt's last words.
    longest = min(len(prompt_words), len(turn_words)) - shared
    for length in range(longest, 0, -1):
        if prompt_words[-length:] == turn_words[shared : shared + length]:
            prompt_count = len(prompt_words)
            turn_count = shared + length
            break
    rest_of_prompt = _after_lexemes(prompt, prompt_words[:prompt_count])
    output = _after_lexemes(turn, turn_words[:turn_count])
    if rest_of_prompt.strip():
        return rest_of_prompt, output
    return "", output.removeprefix(rest_of_prompt)


def remove_marker(text: str, marker: str) -> str:
    """Return the text without the marker at its start, matched as the parser would match it."""
    cursor = cursor_over(text)
    next(cursor.accept(marker), None)
    return text[cursor.tell() :]


def _visible_lexemes(text: str) -> list[str]:
    return [lexeme for lexeme in lexemes(text) if not lexeme.isspace()]


def _after_lexemes(text: str, first_lexemes: list[str]) -> str:
    """Return the rest of the text, given the visible lexemes with which it begins."""
    position = 0
    for lexeme in first_lexemes:
        position = text.index(lexeme, position) + len(lexeme)
    return text[position:]
