"""A long conversation's next prompt is made from its last one, and equals the whole rendering."""

import json
import random
import sys
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.templates import template as template_module
from callgate_parsers.templates.template import Template
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import RequestError
from callgate_router.core.ids import pack_ids
from callgate_router.core.request import Conversation, PastCall, Thinking, Turn
from callgate_router.core.sized_cache import SizedCache
from callgate_router.models.model import Model
from callgate_router.models.prompts.escaping import ControlTokenEscaper
from callgate_router.models.prompts.growing import MIN_TURNS
from callgate_router.models.prompts.jinja import JinjaPromptBuilder
from callgate_router.models.prompts.renderer import Renderer
from tests.support import rendering, shared
from tests.support.models import GRANITE
from tests.support.samples import TOOLS

OPENING = [Turn("system", "Be brief."), Turn("user", "Is it wet?")]
ODD_TEXTS = ["", " ", "\n", "東京 🌧️", "/no_think", "<think>a</think>b", "<|end_of_text|>", "x<|"]


class Characters:
    """An encoder with a token for each character. It notes the longest text that it was given."""

    longest = 0

    def encode(self, prompt, scope, max_tokens):
        self.longest = max(self.longest, len(prompt))
        return pack_ids(prompt.encode("utf-32-le"))

    def has_cut_point(self, ids):
        return bool(ids)


class Builder:
    def __init__(self, renderer):
        self.renderer = renderer
        self._encoder = Characters()
        self._builder = JinjaPromptBuilder(renderer, renderer, self._encoder, SizedCache(2**24))

    def was_added(self, turns, scope=None, **fields):
        """Check the prompt against the whole rendering, and return whether less was rendered."""
        conversation = Conversation(turns, **{"tools": TOOLS} | fields)
        expected = self.renderer.render(conversation)
        self._encoder.longest = 0
        ids = self._builder.encode(conversation, scope, sys.maxsize)
        assert ids.tobytes().decode("utf-32-le") == expected
        return self._encoder.longest < len(expected)


def builder_of(source):
    analysis = TemplateAnalysis(Template(source), [])
    return Builder(Renderer(analysis, analysis.format, ControlTokenEscaper(())))


def call_step(number, reasoning="", text="", calls=1, result="Drizzle"):
    ids = [f"id{number:05}{index:02}" for index in range(calls)]
    arguments = json.dumps({"city": f"City {number}"})
    past_calls = tuple(PastCall(id, "get_weather", arguments) for id in ids)
    results = [Turn("tool", f"{number} {result}", call_id=id) for id in ids]
    return [Turn("assistant", text, reasoning, past_calls), *results]


def answer_step(number, reasoning="", question="And now?"):
    return [Turn("assistant", f"Answer {number}", reasoning), Turn("user", question)]


def random_step(chance, number):
    def now_and_then(usual, rare):
        return rare if chance.random() < 0.15 else usual

    reasoning = chance.choice(["", f"Thought {number}"])
    text = now_and_then("Fine", chance.choice(ODD_TEXTS))
    if chance.random() < 0.25:
        return answer_step(number, reasoning, text)
    step = call_step(
        number=now_and_then(number, number // 2),  # Some clients use an id again.
        reasoning=reasoning,
        text=now_and_then("", f"Looking {text}"),
        calls=now_and_then(1, 2),
        result=text,
    )
    step = now_and_then([], [Turn("assistant", "First a word.")]) + step
    return step + now_and_then([], [Turn(chance.choice(["user", "system"]), text or "Fine")])


def history(step=call_step, count=MIN_TURNS):
    return OPENING + [turn for number in range(count) for turn in step(number)]


@pytest.mark.fuzz
@shared.each_template(renders_calls=True)
def test_every_template_gives_the_same_prompts_step_by_step(name):
    builder = Builder(rendering.renderer(name))
    tools = TOOLS if shared.analysis(name).shows_tools else []
    for seed, thinking in enumerate([None, None, Thinking(on=False)]):
        chance = random.Random(f"{name} {seed}")
        turns = history(count=6)
        if seed == 1:
            turns.insert(1, Turn("assistant", "How can I help?"))
        first_length = len(turns)
        for number in range(100, 114):
            later = turns + random_step(chance, number)
            try:
                builder.was_added(later, tools=tools, thinking=thinking)
            except RequestError:
                continue
            turns = later
        assert len(turns) > first_length, "the template refused every step"


@pytest.fixture(scope="module")
def granite():
    return Model(ModelConfig(model=GRANITE))


def test_a_real_tokenizer_gives_the_same_ids_and_reads_only_an_excerpt(granite, monkeypatch):
    uncached = Model(ModelConfig(model=GRANITE, prompt_cache_mb=0))
    render, lengths = Template.render, []

    def note_length(template, messages, **more):
        lengths.append(len(messages))
        return render(template, messages, **more)

    monkeypatch.setattr(Template, "render", note_length)
    chance, turns, added = random.Random(1), history(), 0
    for number in range(100, 160):
        turns = turns + random_step(chance, number)
        conversation = Conversation(turns, TOOLS)
        expected = uncached.encode(conversation)
        lengths.clear()
        assert granite.encode(conversation) == expected
        added += max(lengths) < MIN_TURNS
    assert added > 20


def loop(body, after=""):
    """A template that writes `body` for each message `m`."""
    calls = "{% for c in m.tool_calls or [] %}<call>{{ c.function | tojson }}</call>{% endfor %}"
    start = "{{ tools | tojson }}{% for m in messages %}<{{ m.role }}>"
    return start + body + calls + "</end>{% endfor %}" + after + "<assistant>"


SINCE_QUESTION = "'user' not in messages[loop.index0:] | map(attribute='role')"
THOUGHT_IF = "{%% if %s %%}{{ m.reasoning_content }}{%% endif %%}{{ m.content }}"


@pytest.mark.parametrize(
    ("template", "variables", "adds_calls", "adds_answers"),
    [
        (loop("{{ m.content }}"), {}, True, True),
        (loop(THOUGHT_IF % SINCE_QUESTION), {}, True, False),
        (loop(THOUGHT_IF % f"not short or {SINCE_QUESTION}"), {}, True, True),
        (loop(THOUGHT_IF % f"not short or {SINCE_QUESTION}"), {"short": True}, True, False),
        (loop(THOUGHT_IF % "loop.revindex < 3"), {}, True, True),
        (loop("{{ loop.index }}: {{ m.content }}"), {}, False, False),
        (loop("{{ m.content if loop.revindex < 60 else '...' }}"), {}, False, False),
        (loop("{{ m.content }}", after="{{ messages | length }}"), {}, False, False),
    ],
)
def test_a_step_is_added_only_if_the_template_leaves_the_rest_alone(
    template, variables, adds_calls, adds_answers
):
    builder = builder_of(template)
    turns = history(lambda number: call_step(number, reasoning="Hm")) + call_step(50)
    assert not builder.was_added(turns, template_arguments=variables)
    turns = turns + call_step(51)
    assert builder.was_added(turns, template_arguments=variables) == adds_calls
    turns = turns + answer_step(52)
    assert builder.was_added(turns, template_arguments=variables) == adds_answers


@pytest.mark.parametrize(
    "change",
    [
        {"scope": "another tenant"},
        {"tools": TOOLS[::-1]},
        {"thinking": Thinking(on=False)},
        {"turns": [*history()[:9], Turn("tool", "Edited", call_id="id0000300"), *history()[10:]]},
    ],
)
def test_nothing_is_taken_from_a_conversation_that_differs(change):
    builder = builder_of(loop("{{ m.content }}"))
    builder.was_added(history())
    fields = {"turns": history()} | change
    assert not builder.was_added(fields.pop("turns") + call_step(50), **fields)
    assert builder.was_added(history() + call_step(50))


def test_a_switch_in_the_middle_of_the_history_is_not_lost():
    switch = "{{ 'quiet' if '/no_think' in messages | map(attribute='content') | join }}"
    builder = builder_of(loop("{{ m.content }}", after=switch))
    turns = history(lambda number: call_step(number, result="/no_think" * (number == 5)))
    builder.was_added(turns)
    assert not builder.was_added(turns + call_step(50))


@shared.needs_templates
@pytest.mark.parametrize(
    ("name", "opening", "step"),
    [
        ("qwen3", [Turn("assistant", "How can I help?"), OPENING[1]], call_step(50, "Hm")),
        ("qwen3", [Turn("user", "<tool_response>x</tool_response>")], call_step(50, "Hm")),
        ("gpt-oss", OPENING, [Turn("assistant", "First a word."), *call_step(50)]),
    ],
    ids=["the assistant begins", "a result as the opening", "two replies in a row"],
)
def test_a_step_that_no_probe_speaks_for_is_rendered_whole(name, opening, step):
    builder = Builder(rendering.renderer(name))
    thoughts = history(lambda number: call_step(number, "Hm"))[len(OPENING) :]
    turns = opening + answer_step(40) + thoughts
    for earlier in (turns, turns + call_step(41), turns + call_step(42) + call_step(43)):
        builder.was_added(earlier)
        assert not builder.was_added(earlier + step)


def test_the_same_conversation_gets_the_new_date_on_the_next_day(monkeypatch):
    builder = builder_of("{{ strftime_now('%F') }}" + loop("{{ m.content }}"))
    builder.was_added(history())
    assert builder.was_added(history())
    tomorrow = SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(days=1))
    monkeypatch.setattr(template_module, "datetime", tomorrow)
    assert not builder.was_added(history())
