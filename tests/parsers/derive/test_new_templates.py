"""Deriving formats from templates that nobody has published, which are generated at random."""

import json
import random

import jinja2
import pytest

import callgate
from tests.parsers.grammars import Language, demand
from tests.parsers.reading import parse
from tests.support.samples import TIME, tool

EDIT = tool(
    "edit_file",
    ["path"],
    path={"type": "string"},
    line={"type": "integer"},
    dry={"type": "boolean"},
    tags={"type": "array", "items": {"type": "string"}},
    text={"type": "string"},
)
ARGUMENTS = {
    "path": "007",
    "line": -3,
    "dry": True,
    "tags": ["a", "b c"],
    "text": 'if a < b:\n  say("é")',
}
EDIT_CALL = {"name": "edit_file", "arguments": ARGUMENTS}
TIME_CALL = {"name": "get_time", "arguments": {}}
# The content and the calls of each reply.
REPLIES = [("Done [1].", []), ("", [EDIT_CALL]), ("One moment.", [TIME_CALL, EDIT_CALL, TIME_CALL])]

# Pieces of Jinja.
NAME = "{{ f.name }}"
JSON_ARGUMENTS = "{{ f.arguments | tojson }}"
EACH_ARGUMENT = "k, v in f.arguments.items()"

# What markers are made of.
WORDS = [
    "act", "begin", "cmd", "do", "exec", "fn", "func", "invoke", "job", "op", "run", "step", "task",
    "use", "verb",
]  # fmt: skip
BRACKETS = [
    ("<{}>", "</{}>"),
    ("<|{}|>", "<|/{}|>"),
    ("<|{}_start|>", "<|{}_end|>"),
    ("[{}]", "[/{}]"),
    ("<｜{}｜>", "<｜end▁{}｜>"),
]


class RandomFormat:
    """A made-up format, and the Jinja that writes it.

    In the Jinja, `m` is a message, `f` is a call's function, and `k` and `v` are an argument's key
    and value.
    """

    def __init__(self, seed):
        self._rng = rng = random.Random(seed)
        self._unused_words = rng.sample(WORDS, len(WORDS))
        self._gap = rng.choice(["", "\n"])
        self.reasoning_markers = rng.choice([None, self._new_markers()])
        prompt_opens_reasoning = self.reasoning_markers and rng.random() < 0.5
        # What the generation prompt has after the assistant's header.
        self.prompt_end = self.reasoning_markers[0] if prompt_opens_reasoning else ""
        self._header = rng.choice(["<|turn|>{}\n", "<|from|>{}<|says|>", "\n### {}:\n"])
        make_body = rng.choice(
            [self._json_call, self._named_json, self._tagged, self._python_call, self._gemma_call]
        )
        self._calls = self._run_of(make_body())

    @property
    def output(self):
        """The Jinja for what the model writes for the message `m`."""
        reasoning = ""
        if self.reasoning_markers:
            start, end = self.reasoning_markers
            block = start + "{{ m.reasoning_content }}" + end + self._gap
            reasoning = jinja_if("m.reasoning_content", block)
        return reasoning + "{{ m.content }}" + jinja_if("m.tool_calls", self._calls)

    @property
    def template(self):
        """The whole chat template."""
        turn = self._header.format("{{ m.role }}") + self.output + "</s>"
        generation_prompt = self._header.format("assistant") + self.prompt_end
        return (
            "{{ tools | tojson }}"
            + jinja_for("m in messages", turn)
            + jinja_if("add_generation_prompt", generation_prompt)
        )

    def _new_markers(self):
        """Return an opening and a closing marker, with a word that no other marker has."""
        opener, closer = self._rng.choice(BRACKETS)
        word = self._unused_words.pop()
        if opener.startswith("["):
            word = word.upper()
        return opener.format(word), closer.format(word)

    def _json_call(self):
        name_key, arguments_key = self._rng.choice(
            [("name", "arguments"), ("tool", "input"), ("function", "params")]
        )
        members = [f'"{name_key}": "{NAME}"', f'"{arguments_key}": {JSON_ARGUMENTS}']
        self._rng.shuffle(members)
        comma = self._rng.choice([", ", ","])
        return in_braces(comma.join(members))

    def _named_json(self):
        marker, _ = self._new_markers()
        infix = self._rng.choice([marker, "\n", ": ", " "])
        return NAME + infix + JSON_ARGUMENTS

    def _tagged(self):
        gap = self._gap
        key_start, key_end = self._new_markers()
        value_start, value_end = self._new_markers()
        word = self._unused_words.pop()
        tags = [
            (key_start, key_end + gap + value_start, value_end),
            (f'<{word} key="', '">', f"</{word}>"),
            (f"<{word}=", f">{gap}", f"{gap}</{word}>"),
        ]
        start, assign, end = self._rng.choice(tags)
        name_start, name_end = self._new_markers()
        argument = start + "{{ k }}" + assign + "{{ v if v is string else v | tojson }}" + end
        return name_start + NAME + name_end + jinja_for(EACH_ARGUMENT, gap + argument)

    def _python_call(self):
        arguments = jinja_for(EACH_ARGUMENT, "{{ k }}={{ v | tojson }}", separator=", ")
        return f"{NAME}({arguments})"

    def _gemma_call(self):
        quote = self._rng.choice(["<|q|>", "<esc>"])
        value = jinja_if("v is string", quote + "{{ v }}" + quote, otherwise="{{ v | tojson }}")
        return NAME + in_braces(jinja_for(EACH_ARGUMENT, "{{ k }}:" + value, separator=","))

    def _run_of(self, body):
        """Return the Jinja for a message's calls, given that for one body."""
        gap = self._gap
        start, end = self._new_markers()
        opener, closer = self._new_markers()
        layouts = [
            ("", opener + gap, gap + closer, gap, ""),  # Markers around each call.
            (start + gap, opener, closer, gap, gap + end),  # Markers around the run as well.
            (start + "[", "", "", ", ", "]" + self._rng.choice([end, ""])),  # An array.
        ]
        prefix, opener, closer, separator, suffix = self._rng.choice(layouts)
        call = "{% set f = call.function %}" + opener + body + closer
        return prefix + jinja_for("call in m.tool_calls", call, separator) + suffix


def jinja_if(condition, body, otherwise=""):
    return "{% if " + condition + " %}" + body + "{% else %}" + otherwise + "{% endif %}"


def jinja_for(loop, body, separator=""):
    return "{% for " + loop + " %}" + body + jinja_if("not loop.last", separator) + "{% endfor %}"


def in_braces(source):
    """Return Jinja that writes braces around the source. A bare one could join Jinja's own."""
    return '{{ "{" }}' + source + '{{ "}" }}'


def render(source, **variables):
    """Render with plain Jinja, so that the expected text owes nothing to the code under test."""
    environment = jinja2.Environment(keep_trailing_newline=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.from_string(source).render(variables)


@pytest.mark.parametrize("seed", range(150))
@pytest.mark.fuzz
def test_a_generated_template_works_unchanged(seed):
    made_up = RandomFormat(seed)
    # Templates are rendered with `trim_blocks`, so each newline is written as an expression.
    format = callgate.detect_format(made_up.template.replace("\n", '{{ "\\n" }}'))
    prompt = render(made_up.template, messages=[], tools=[], add_generation_prompt=True)
    language = Language(format, demand([EDIT, TIME]), prompt)
    reasoning = "Edit, then look." if made_up.reasoning_markers else ""
    for content, calls in REPLIES:
        reply = {
            "content": content,
            "reasoning_content": reasoning,
            "tool_calls": [{"function": call} for call in calls],
        }
        text = render(made_up.output, m=reply).removeprefix(made_up.prompt_end)
        message = parse(format, text, tools=[EDIT, TIME], prompt=prompt)
        read_calls = [
            {"name": call.name, "arguments": json.loads(call.arguments)} for call in message.calls
        ]
        assert (message.content, message.reasoning, read_calls) == (content, reasoning, calls), text
        assert text in language
