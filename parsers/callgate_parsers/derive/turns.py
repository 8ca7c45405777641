"""Finding what frames a template's turns, and taking it off the probes."""

from collections.abc import Collection

from callgate_parsers.core.comparison import lexemes
from callgate_parsers.core.markers import TAG, TOKEN
from callgate_parsers.derive.alignment import remove_marker
from callgate_parsers.derive.probes import (
    ANSWER,
    ANSWER_REPLY,
    FIRST,
    ONE_CALL_REPLY,
    SECOND,
    THOUGHT,
    TWO_CALL_REPLY,
    VALUE_B,
    Prober,
    Reply,
)
from callgate_parsers.derive.reasoning import find_reasoning
from callgate_parsers.streaming.syntax import Envelope


class Turns:
    """Finds what a template writes around every reply, and renders probes with that taken off.

    In front there may be a lead (see `Envelope`) and the markers of empty reasoning. Behind comes a
    *stop*, the token that ends the turn. The engine stops at it, so the parser never sees it. None
    of these may end up in the markers of a call.
    """

    def __init__(self, prober: Prober, end_tokens: Collection[str]) -> None:
        self.prober = prober
        self.lead = _find_lead(prober)
        self.reasoning = find_reasoning(prober, self.lead)
        answer = self._without_empty_reasoning(self.lead + prober.output(ANSWER_REPLY))
        before_answer, _, after_answer = answer.partition(ANSWER)
        answer_stops = _stops_after_answer(before_answer.removeprefix(self.lead), after_answer)
        self.stops = [stop for stop in (*end_tokens, *answer_stops) if stop]
        self.call_stop = self._find_call_stop() if self.has_stop(after_answer) else ""
        if self.call_stop:
            self.stops.append(self.call_stop)

    def _find_call_stop(self) -> str:
        """Return the stop that ends a turn of calls, if that is not the one that ends an answer.

        Where no known stop follows a call, its last tag is taken for one, unless that tag looks
        like the call's own end marker.
        """
        after_call = self.prober.output(ONE_CALL_REPLY).rpartition(VALUE_B)[2].rstrip()
        if not after_call or self.has_stop(after_call):
            return ""
        last = lexemes(after_call)[-1]
        if not TAG.fullmatch(last) or last.startswith(("</", "[/")):
            return ""
        # With channels, each call is a message of its own, so a stop does follow every call.
        follows_every_call = self.prober.output(TWO_CALL_REPLY).count(last) > 1
        return "" if follows_every_call and not self.lead else last

    def has_stop(self, text: str) -> bool:
        return any(stop in text for stop in self.stops)

    def model_text(self, reply: Reply) -> str:
        """Return what the parser would get for this reply: the output up to its stop."""
        text = self.prober.output(reply)
        words = [reply.content]
        for call in reply.calls:
            words += [call.name, *call.arguments]
        # Some templates have a stop after each call, so only one after the last word counts.
        last_word = max(text.rfind(word) if word else 0 for word in words)
        positions = [text.find(stop, last_word) for stop in self.stops]
        end = min((position for position in positions if position >= 0), default=len(text))
        return text[:end]

    def bare_text(self, reply: Reply) -> str:
        """Return `model_text` with its lead in front, and without any empty reasoning."""
        return self._without_empty_reasoning(self.lead + self.model_text(reply))

    def _without_empty_reasoning(self, text: str) -> str:
        rest = remove_marker(text, f"{self.reasoning.start} {self.reasoning.end}")
        if rest != text:
            return rest
        return remove_marker(text, self.reasoning.end)  # The prompt had the start marker.

    @property
    def envelope(self) -> Envelope:
        """The markers around an answer, with the lead and the stop for calls."""
        before, found, after = self.bare_text(ANSWER_REPLY).partition(ANSWER)
        return Envelope(
            answer_start=before.lstrip() if found else "",
            answer_end=after.rstrip(),
            lead=self.lead,
            call_stop=self.call_stop,
        )


def _stops_after_answer(before_answer: str, after_answer: str) -> list[str]:
    """Return the stops that follow an answer: the tokens there, or all the text if it has none."""
    tags = TAG.findall(after_answer)
    if len(tags) > 1 and TAG.search(before_answer):
        tags = tags[1:]  # The first closes the tag before the answer.
    return list(filter(TOKEN.fullmatch, tags)) or [after_answer.strip()]


def _find_lead(prober: Prober) -> str:
    """Return the lead of a format with channels, and "" for any other.

    The lead is the end of the generation prompt, if that comes again between two parts of a reply.
    """
    header = prober.prompt.removeprefix(prober.question_end).rstrip()
    # Replies with two parts, each with the last word of one part and the first word of the next.
    two_part_replies = (
        (Reply(ANSWER, THOUGHT), THOUGHT, ANSWER),
        (Reply(reasoning=THOUGHT, calls=(FIRST,)), THOUGHT, FIRST.name),
        (TWO_CALL_REPLY, VALUE_B, SECOND.name),
    )
    for reply, last_word, next_word in two_part_replies:
        before, _, rest = prober.output(reply).partition(last_word)
        gap, found, _ = rest.partition(next_word)
        lead = _longest_suffix_within(header, gap) if found else ""
        if len(lead) <= 1:
            continue
        if last_word == THOUGHT and not before.strip():
            continue  # The prompt opened the reasoning, so its end is not common to all parts.
        # After the lead, the second part must begin as it does when it is the whole reply.
        # Otherwise the match is chance.
        second_part_alone = prober.output(Reply(reply.content, calls=reply.calls[-1:]))
        start_when_alone = second_part_alone.partition(next_word)[0]
        start_after_lead = gap.rpartition(lead)[2]
        if _fixed_lexemes(start_after_lead) == _fixed_lexemes(start_when_alone):
            return lead
    return ""


def _longest_suffix_within(header: str, text: str) -> str:
    """Return the longest end of the header that occurs in the text, in whole lexemes."""
    parts = lexemes(header)
    for index in range(len(parts)):
        suffix = "".join(parts[index:]).lstrip()
        if suffix in text:
            return suffix
    return ""


def _fixed_lexemes(text: str) -> list[str]:
    """Return the lexemes other than whitespace and numbers, since a number may count calls."""
    return [lexeme for lexeme in lexemes(text) if not (lexeme.isspace() or lexeme.isdigit())]
