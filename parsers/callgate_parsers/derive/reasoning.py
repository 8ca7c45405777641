"""The markers around reasoning."""

import re
from dataclasses import replace

from callgate_parsers.derive.needs import THOUGHTFUL
from callgate_parsers.derive.probes import ANSWER, FIRST, THINKING_OFF, THOUGHT, Prober, Reply, split_off
from callgate_parsers.markers import TAG, common_end, common_start, pieces, through_first_tag
from callgate_parsers.syntax import THINK, ReasoningSyntax

_OPPOSITES = (("start", "end"), ("begin", "end"), ("START", "END"), ("BEGIN", "END"), ("open", "close"))


def find_reasoning(prober: Prober, lead: str) -> ReasoningSyntax:
    return _from_history(prober, lead) or _from_prompts(prober) or THINK


def _from_history(prober: Prober, lead: str) -> ReasoningSyntax | None:
    """The start is what precedes the reasoning. The end is what follows it both before an answer and before a call."""
    start, follows, without = "", [], ""
    for reply, next_word in ((Reply(ANSWER), ANSWER), (Reply(calls=(FIRST,)), FIRST.name)):
        before, found, after = prober.output(replace(reply, reasoning=THOUGHT)).partition(THOUGHT)
        if found and next_word in after:
            start = start or before
            follows.append(after.partition(next_word)[0].partition(lead or next_word)[0])
            without = prober.output(reply).partition(next_word)[0]
    if not follows:
        return None
    if len(follows) == 2:
        end = common_start(*follows)
        end = end[: tags[-1].end()] if (tags := list(TAG.finditer(end))) else end
    else:
        end = follows[0].removesuffix(common_end(follows[0], without))
    end = end.strip() or through_first_tag(follows[0].strip().split("\n")[0])
    start = lead + start if start.strip() else _prompts_end(prober)
    return ReasoningSyntax(start.strip(), end) if start.strip() and end else None


def _prompts_end(prober: Prober) -> str:
    """What opens reasoning in the prompt: its last tag or line, and enough more to differ from one that does not."""
    prompt, closed = prober.prompt.rstrip(), replace(prober, settings=THINKING_OFF).prompt.rstrip()
    parts = pieces(prompt)
    if not parts:
        return ""
    end = parts[-1] if TAG.fullmatch(parts[-1]) else TAG.split(prompt)[-1].split("\n")[-1]
    if prompt != closed and closed.endswith(end) and (shared := common_end(prompt, closed)) != prompt:
        end = pieces(prompt.removesuffix(shared))[-1] + shared
    return end


def _from_prompts(prober: Prober) -> ReasoningSyntax | None:
    """History drops reasoning. But a prompt may open it or show it empty, or the template may cut it out of a turn."""
    unthinking = replace(prober, settings=THINKING_OFF)
    shown = [each.render([], Reply().tools, True) for each in (prober, unthinking)] + [prober.turn(Reply(ANSWER))]
    shown_tags = TAG.findall("".join(shown))
    opened = TAG.findall(split_off(prober.prompt, prober.turn(Reply(ANSWER)))[0])
    for tag in dict.fromkeys([*opened, *shown_tags, *TAG.findall(prober.template.source)]):
        if (pair := _pair(tag)) is None:
            continue
        thoughtful = THOUGHTFUL.search(tag)
        if (thoughtful and tag in shown_tags) or ((thoughtful or tag in opened) and _is_cut_out(prober, pair)):
            return pair
    return None


def _pair(tag: str) -> ReasoningSyntax | None:
    if named := re.fullmatch(r"(<\|?|\[)/?([^|/].*)", tag):
        for opening, closing in _OPPOSITES:
            if opening in tag or closing in tag:
                return ReasoningSyntax(tag.replace(closing, opening), tag.replace(opening, closing))
        if named[1] != "<|" or "/" in tag:
            return ReasoningSyntax(named[1] + named[2], f"{named[1]}/{named[2]}")
    return None


def _is_cut_out(prober: Prober, pair: ReasoningSyntax) -> bool:
    turn = prober.message(Reply(f"{pair.start}{THOUGHT}{pair.end}{ANSWER}"))
    text = prober.render([turn, prober.conventions.message("user", "More.")], None, True)
    return ANSWER in text and THOUGHT not in text
