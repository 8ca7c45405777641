"""The round trip that tests a format: a template writes replies, and a parser reads them back.

These replies share no words with the probes from which the format was derived. They are more like
real ones, with values of every type and with strings that need escapes.
"""

import json
from dataclasses import dataclass, replace

from callgate_parsers.core.events import Message, collect
from callgate_parsers.derive.alignment import remove_marker
from callgate_parsers.derive.probes import FIRST, SECOND, Reply
from callgate_parsers.derive.turns import Turns
from callgate_parsers.formats.format import Format
from callgate_parsers.streaming.parser import StreamParser

_WEATHER = replace(FIRST, name="get_weather", arguments={"city": "Paris", "days": 3})
_TIME = replace(SECOND, name="get_time", arguments={})
_TYPED = _WEATHER.having(
    hourly=True,
    limit=-2.5,
    places=["Oslo", "Rome"],
    units={"wind": "knots", "digits": 2},
)
_AWKWARD = _WEATHER.having(code="007", note="  if a < b: print(\"東京\", 'C:\\new')\n\t& {done}")
_TEXT = "Let me look."
_THOUGHT = "First the weather."

# The names of trials, as `callgate check` prints them.
ONE_CALL = "one call"
PARALLEL = "parallel calls"
TEXT_BESIDE = "text beside a call"
REASONING = "reasoning"

_REPLIES = {
    "plain text": Reply("If a < b, use [x] or {y}."),
    ONE_CALL: Reply(calls=(_WEATHER,)),
    "no arguments": Reply(calls=(_TIME,)),
    "typed values": Reply(calls=(_TYPED,)),
    "awkward strings": Reply(calls=(_AWKWARD,)),
    PARALLEL: Reply(calls=(_WEATHER.having(days=3), _TIME)),
    TEXT_BESIDE: Reply(_TEXT, calls=(_TIME,)),
    REASONING: Reply(_TEXT, reasoning=_THOUGHT),
    "reasoning before a call": Reply(reasoning=_THOUGHT, calls=(_TIME,)),
}


@dataclass(frozen=True)
class Trial:
    """One reply, and the `text` that the template says a model writes for it after `prompt`."""

    name: str
    reply: Reply
    prompt: str
    text: str

    def read_by(self, format: Format) -> Message:
        parser = format.parser(self.reply.tools, prompt=self.prompt)
        return collect([*parser.feed(self.text), *parser.finish()])

    def needs_repair(self, format: Format) -> bool:
        """Return whether the format takes something in the text for a slip."""
        parser = format.parser(self.reply.tools, prompt=self.prompt)
        if not isinstance(parser, StreamParser):
            return False
        parser.feed(self.text)
        parser.finish()
        return bool(parser.repaired_calls)

    def passes(self, format: Format) -> bool:
        """Return whether the format reads the text back as the reply."""
        try:
            message = self.read_by(format)
            calls = [
                (call.name, json.loads(call.arguments) if call.complete else None)
                for call in message.calls
            ]
        except Exception:  # A plugin's parser can fail in any way.
            return False
        expected_calls = [(call.name, call.arguments) for call in self.reply.calls]
        actual = (message.content.strip(), message.reasoning.strip(), calls)
        expected = (self.reply.content, self.reply.reasoning, expected_calls)
        # They are compared as JSON, since to Python `True`, `1` and `1.0` are all equal.
        return json.dumps(actual, sort_keys=True) == json.dumps(expected, sort_keys=True)


def make_trials(turns: Turns) -> list[Trial]:
    """Return a trial for each kind of reply that the template can show."""
    reasoning = turns.reasoning
    prompt = turns.prober.prompt
    trials = []
    for name, reply in _REPLIES.items():
        text = turns.model_text(reply)
        if not _shows_faithfully(turns, reply, text):
            continue
        leaves_reasoning_open = (
            reasoning.is_open_after(prompt)
            and not reply.reasoning
            and remove_marker(text, reasoning.end) == text
        )
        if leaves_reasoning_open:
            # A past turn lacks the reasoning that the prompt opens. A model would close it first.
            text = reasoning.end + text
        trials.append(Trial(name=name, reply=reply, prompt=prompt, text=text))
    return trials


def _shows_faithfully(turns: Turns, reply: Reply, text: str) -> bool:
    """Return whether the template's text has all of the reply, so that a parser could read it."""
    words = (reply.content, reply.reasoning, *(call.name for call in reply.calls))
    if not all(word in text for word in words):
        return False
    if reply.content and not reply.reasoning:
        before_content = turns.lead + text.partition(reply.content)[0]
        if turns.reasoning.is_open_after(before_content):
            return False  # The template writes the answer as if it were reasoning.
    # Some templates write text beside calls as a turn of its own, after the calls.
    is_turn_of_its_own = reply.calls and reply.content and text.endswith(reply.content)
    return not (is_turn_of_its_own and turns.has_stop(text))
