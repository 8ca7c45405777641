"""Templates that nobody has published: each is generated from a random description of a format."""

import json
import random

import jinja2
import pytest

import callgate
from tests.parsers.grammars import Language, demand
from tests.parsers.reading import parse
from tests.samples import TIME, tool

EDIT = tool(
    "edit_file",
    ["path"],
    path={"type": "string"},
    line={"type": "integer"},
    dry={"type": "boolean"},
    tags={"type": "array", "items": {"type": "string"}},
    text={"type": "string"},
)
ARGUMENTS = {"path": "007", "line": -3, "dry": True, "tags": ["a", "b c"], "text": 'if a < b:\n  say("é")'}
WORDS = ["act", "begin", "cmd", "do", "exec", "fn", "func", "invoke", "job", "op", "run", "step", "task", "use", "verb"]
BRACKETS = [
    ("<{}>", "</{}>"),
    ("<|{}|>", "<|/{}|>"),
    ("<|{}_start|>", "<|{}_end|>"),
    ("[{}]", "[/{}]"),
    ("<｜{}｜>", "<｜end▁{}｜>"),
]


class Description:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self._words = rng.sample(WORDS, len(WORDS))
        self.gap = rng.choice(["", "\n"])
        self.thinks = rng.choice([None, self.pair()])
        self.opens_thought = self.thinks and rng.random() < 0.5
        self.header = rng.choice(["<|turn|>{}\n", "<|from|>{}<|says|>", "\n### {}:\n"])
        self.calls = self._calls(getattr(self, rng.choice(["json", "named", "tagged", "python", "gemma"]))())

    def pair(self):
        opener, closer = self.rng.choice(BRACKETS)
        word = self._words.pop()
        word = word.upper() if opener.startswith("[") else word
        return opener.format(word), closer.format(word)

    def json(self):
        name, arguments = self.rng.choice([("name", "arguments"), ("tool", "input"), ("function", "params")])
        members = [f'"{name}": "{{{{ f.name }}}}"', f'"{arguments}": {{{{ f.arguments | tojson }}}}']
        self.rng.shuffle(members)
        return '{{ "{" }}' + self.rng.choice([", ", ","]).join(members) + '{{ "}" }}'

    def named(self):
        return "{{ f.name }}" + self.rng.choice([self.pair()[0], "\n", ": ", " "]) + "{{ f.arguments | tojson }}"

    def tagged(self):
        (key, key_end), (value, value_end), word = self.pair(), self.pair(), self._words.pop()
        start, assign, end = self.rng.choice([
            (key, key_end + self.gap + value, value_end),
            (f'<{word} key="', '">', f"</{word}>"),
            (f"<{word}=", ">" + self.gap, f"{self.gap}</{word}>"),
        ])  # fmt: skip
        name, name_end = self.pair()
        member = start + "{{ k }}" + assign + "{{ v if v is string else v | tojson }}" + end
        return (
            f"{name}{{{{ f.name }}}}{name_end}{{% for k, v in f.arguments.items() %}}{self.gap}{member}{{% endfor %}}"
        )

    def python(self):
        return (
            "{{ f.name }}({% for k, v in f.arguments.items() %}{{ k }}={{ v | tojson }}"
            '{{ "" if loop.last else ", " }}{% endfor %})'
        )

    def gemma(self):
        quote = self.rng.choice(["<|q|>", "<esc>"])
        return (
            '{{ f.name }}{{ "{" }}{% for k, v in f.arguments.items() %}{{ k }}:'
            f"{{% if v is string %}}{quote}{{{{ v }}}}{quote}{{% else %}}{{{{ v | tojson }}}}{{% endif %}}"
            '{{ "" if loop.last else "," }}{% endfor %}{{ "}" }}'
        )

    def _calls(self, body):
        (start, end), (opener, closer), gap = self.pair(), self.pair(), self.gap
        start, opener, closer, between, end = self.rng.choice([
            ("", opener + gap, gap + closer, gap, ""),
            (start + gap, opener, closer, gap, gap + end),
            (start + "[", "", "", ", ", "]" + self.rng.choice([end, ""])),
        ])  # fmt: skip
        each = f"{{% set f = call.function %}}{opener}{body}{closer}{{% if not loop.last %}}{between}{{% endif %}}"
        return f"{start}{{% for call in m.tool_calls %}}{each}{{% endfor %}}{end}"

    @property
    def output(self):
        """What the model writes for the message `m`."""
        start, end = self.thinks or ("", "")
        thought = f"{{% if m.reasoning_content %}}{start}{{{{ m.reasoning_content }}}}{end}{self.gap}{{% endif %}}"
        return f"{thought if self.thinks else ''}{{{{ m.content }}}}{{% if m.tool_calls %}}{self.calls}{{% endif %}}"

    @property
    def template(self):
        opened = self.thinks[0] if self.opens_thought else ""
        return (
            f"{{{{ tools | tojson }}}}{{% for m in messages %}}{self.header.format('{{ m.role }}')}{self.output}</s>"
            f"{{% endfor %}}{{% if add_generation_prompt %}}{self.header.format('assistant')}{opened}{{% endif %}}"
        )


def rendered(source, **variables):
    """With plain Jinja, so that the expected text owes nothing to the code under test."""
    environment = jinja2.Environment(keep_trailing_newline=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.from_string(source).render(variables)


@pytest.mark.parametrize("seed", range(150))
def test_a_generated_template_works_unchanged(seed):
    description = Description(seed)
    # Templates are rendered with `trim_blocks`, so each newline is written as an expression.
    format = callgate.detect_format(description.template.replace("\n", '{{ "\\n" }}'))
    prompt = rendered(description.template, messages=[], tools=[], add_generation_prompt=True)
    language = Language(format, demand([EDIT, TIME]), prompt)
    thought = "Edit, then look." if description.thinks else ""
    edit, time = ("edit_file", ARGUMENTS), ("get_time", {})
    for content, calls in [("Done [1].", []), ("", [edit]), ("One moment.", [time, edit, time])]:
        listed = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
        text = rendered(description.output, m={"content": content, "reasoning_content": thought, "tool_calls": listed})
        text = text.removeprefix(description.thinks[0]) if description.opens_thought else text
        message = parse(format, text, tools=[EDIT, TIME], prompt=prompt)
        read = [(call.name, json.loads(call.arguments)) for call in message.calls]
        assert (message.content, message.reasoning, read) == (content, thought, calls), text
        assert text in language
