"""The round trip: replies go through the template, and a parser must read each one back."""

import json
from dataclasses import dataclass, replace

from callgate_parsers.derive.probes import FIRST, SECOND, Reply
from callgate_parsers.derive.turns import Turns, without_start
from callgate_parsers.events import Message, collect
from callgate_parsers.format import Format

_WEATHER = replace(FIRST, name="get_weather", arguments={"city": "Paris", "days": 3})
_TIME = replace(SECOND, name="get_time", arguments={})
_TYPED = _WEATHER.having(hourly=True, limit=-2.5, places=["Oslo", "Rome"], units={"wind": "knots", "digits": 2})
_AWKWARD = _WEATHER.having(code="007", note="  if a < b: print(\"東京\", 'C:\\new')\n\t& {done}")
_TEXT, _THOUGHT = "Let me look.", "First the weather."

ONE_CALL, NO_ARGUMENTS, PARALLEL = "one call", "no arguments", "parallel calls"
TEXT_BESIDE, REASONING = "text beside a call", "reasoning"
_REPLIES = {
    "plain text": Reply("If a < b, use [x] or {y}."),
    ONE_CALL: Reply(calls=(_WEATHER,)),
    NO_ARGUMENTS: Reply(calls=(_TIME,)),
    "typed values": Reply(calls=(_TYPED,)),
    "awkward strings": Reply(calls=(_AWKWARD,)),
    PARALLEL: Reply(calls=(_WEATHER.having(days=3), _TIME)),
    TEXT_BESIDE: Reply(_TEXT, calls=(_TIME,)),
    REASONING: Reply(_TEXT, _THOUGHT),
    "reasoning before a call": Reply("", _THOUGHT, (_TIME,)),
}


@dataclass(frozen=True)
class Trial:
    name: str
    reply: Reply
    prompt: str
    text: str  # What the template wrote.

    def read_by(self, format: Format) -> Message:
        parser = format.parser(self.reply.tools, prompt=self.prompt)
        return collect([*parser.feed(self.text), *parser.finish()])

    def passes(self, format: Format) -> bool:
        try:
            read, reply = self.read_by(format), self.reply
            calls = [(call.name, json.loads(call.arguments) if call.complete else None) for call in read.calls]
        except Exception:  # A plugin's parser can fail in any way.
            return False
        got = (read.content.strip(), read.reasoning.strip(), calls)
        wanted = (reply.content, reply.reasoning, [(call.name, call.arguments) for call in reply.calls])
        return json.dumps(got, sort_keys=True) == json.dumps(wanted, sort_keys=True)


def trials(turns: Turns) -> list[Trial]:
    """A trial for each kind of reply that the template renders whole."""
    reasoning, prompt = turns.reasoning, turns.prober.prompt
    found = []
    for name, reply in _REPLIES.items():
        text = turns.written(reply)
        words = (reply.content, reply.reasoning, *(call.name for call in reply.calls))
        if not all(word in text for word in words):
            continue
        if reply.content and not reply.reasoning and turns.is_reasoning(turns.lead + text.partition(reply.content)[0]):
            continue  # The template files text beside calls under reasoning.
        if name == TEXT_BESIDE and text.endswith(_TEXT) and turns.is_parted_by_a_stop(text):
            continue  # The text is a turn of its own.
        if reasoning.is_open_after(prompt) and not reply.reasoning and without_start(text, reasoning.end) == text:
            text = reasoning.end + text  # History drops the reasoning that the prompt opens. The model closes it.
        found.append(Trial(name, reply, prompt, text))
    return found
