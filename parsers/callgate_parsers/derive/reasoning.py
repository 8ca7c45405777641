"""Finding the markers around a model's reasoning."""

import re
from dataclasses import replace

from callgate_parsers.core.comparison import common_prefix, common_suffix, lexemes
from callgate_parsers.core.markers import TAG, through_first_tag
from callgate_parsers.derive.alignment import split_off_prompt
from callgate_parsers.derive.probes import (
    ANSWER,
    ANSWER_REPLY,
    FIRST,
    ONE_CALL_REPLY,
    THINKING_OFF,
    THOUGHT,
    Prober,
    Reply,
)
from callgate_parsers.streaming.syntax import THINK, ReasoningSyntax

REASONING_WORD = re.compile("think|thought|reason|plan|analy|reflect|scratch", re.IGNORECASE)
"""Matches in the name of a tag or a key that may be about reasoning."""

_TAG_PARTS = re.compile(r"(?P<bracket><\|?|\[)/?(?P<rest>[^|/].*)")
# The words that can tell an opening tag from its closing one.
_OPENING_AND_CLOSING_WORDS = (
    ("start", "end"),
    ("begin", "end"),
    ("START", "END"),
    ("BEGIN", "END"),
    ("open", "close"),
)


def find_reasoning(prober: Prober, lead: str) -> ReasoningSyntax:
    """Return the markers that the template shows, or else assume `<think>` and `</think>`."""
    return _from_rendered_reasoning(prober, lead) or _from_tags(prober) or THINK


def _from_rendered_reasoning(prober: Prober, lead: str) -> ReasoningSyntax | None:
    """Return the markers around a probe's reasoning, if the template renders that.

    The start marker is what precedes the reasoning. What follows it is the end marker and then the
    start of the next part, and the two have to be told apart.
    """
    start = ""
    gaps = []  # What stands between the reasoning and the answer, and between it and a call.
    gap_without_reasoning = ""
    for reply, next_word in ((ANSWER_REPLY, ANSWER), (ONE_CALL_REPLY, FIRST.name)):
        output = prober.output(replace(reply, reasoning=THOUGHT))
        before, found, after = output.partition(THOUGHT)
        if found and next_word in after:
            start = start or before
            gap = after.partition(next_word)[0]
            gaps.append(gap.partition(lead)[0] if lead else gap)
            gap_without_reasoning = prober.output(reply).partition(next_word)[0]
    if not gaps:
        return None
    end = _end_marker(gaps, gap_without_reasoning)
    # If nothing precedes the reasoning, it was the prompt that opened it.
    start = lead + start if start.strip() else _start_marker_in_prompt(prober)
    pair = _pair_of(start.strip())
    if pair and end.startswith(pair.end):
        end = pair.end  # Any further tag opens the answer, which calls may have too, though empty.
    return ReasoningSyntax(start.strip(), end) if start.strip() and end else None


def _end_marker(gaps: list[str], gap_without_reasoning: str) -> str:
    """Return the part of the text after reasoning that does not belong to the next part."""
    if len(gaps) == 2:
        # It is what an answer and a call both have before them, up to the last tag of that.
        end = common_prefix(*gaps)
        if tags := list(TAG.finditer(end)):
            end = end[: tags[-1].end()]
    else:
        # It is what the next part does not have before it when there is no reasoning.
        end = gaps[0].removesuffix(common_suffix(gaps[0], gap_without_reasoning))
    first_line = gaps[0].strip().split("\n")[0]
    return end.strip() or through_first_tag(first_line)


def _start_marker_in_prompt(prober: Prober) -> str:
    """Return the end of the prompt that opens reasoning: its last tag, or its last line of text."""
    prompt = prober.prompt.rstrip()
    if not prompt:
        return ""
    marker = lexemes(prompt)[-1]
    if not TAG.fullmatch(marker):
        marker = TAG.split(prompt)[-1].split("\n")[-1]
    # If the prompt that turns reasoning off ends the same way, take enough more to differ from it.
    prompt_without_reasoning = replace(prober, variables=THINKING_OFF).prompt.rstrip()
    if prompt_without_reasoning.endswith(marker):
        shared = common_suffix(prompt, prompt_without_reasoning)
        if shared != prompt:
            marker = lexemes(prompt.removesuffix(shared))[-1] + shared
    return marker


def _from_tags(prober: Prober) -> ReasoningSyntax | None:
    """Return the pair of tags that a template treats as reasoning, though it renders none.

    Many templates drop the reasoning of past turns. There are two other kinds of evidence:

    - A tag whose name suggests reasoning appears in a prompt or a turn, opened or empty.
    - The template cuts what stands between a pair of tags out of a past answer. This is tried for
      tags with such a name, and for those that only the prompt has.
    """
    prompt = prober.render([], ANSWER_REPLY.tools, generation_prompt=True)
    prompt_without_reasoning = replace(prober, variables=THINKING_OFF).render(
        [], ANSWER_REPLY.tools, generation_prompt=True
    )
    turn = prober.turn(ANSWER_REPLY)
    rendered_tags = TAG.findall(prompt + prompt_without_reasoning + turn)
    only_in_prompt, _ = split_off_prompt(prober.prompt, turn)
    prompt_tags = TAG.findall(only_in_prompt)
    source_tags = TAG.findall(prober.template.source)
    for tag in dict.fromkeys([*prompt_tags, *rendered_tags, *source_tags]):
        pair = _pair_of(tag)
        if pair is None:
            continue
        suggests_reasoning = REASONING_WORD.search(tag)
        if suggests_reasoning and tag in rendered_tags:
            return pair
        if (suggests_reasoning or tag in prompt_tags) and _is_cut_out(prober, pair):
            return pair
    return None


def _pair_of(tag: str) -> ReasoningSyntax | None:
    """Return the opening and the closing tag, given either. A tag like `<|user|>` has no pair."""
    parts = _TAG_PARTS.fullmatch(tag)
    if not parts:
        return None
    for opening, closing in _OPENING_AND_CLOSING_WORDS:
        if opening in tag or closing in tag:
            return ReasoningSyntax(tag.replace(closing, opening), tag.replace(opening, closing))
    bracket, rest = parts.groups()
    if bracket == "<|" and "/" not in tag:
        return None
    return ReasoningSyntax(f"{bracket}{rest}", f"{bracket}/{rest}")


def _is_cut_out(prober: Prober, pair: ReasoningSyntax) -> bool:
    """Return whether the template removes what a past answer has between these tags."""
    past_answer = prober.message(Reply(f"{pair.start}{THOUGHT}{pair.end}{ANSWER}"))
    next_question = prober.conventions.message("user", "More.")
    text = prober.render([past_answer, next_question], tools=None, generation_prompt=True)
    return ANSWER in text and THOUGHT not in text
