"""Random histories and tools, of the kinds that agents send.

Each thing that must reach the prompt is a word that occurs nowhere else, such as `Zresult7z`.
"""

import json
import random
from itertools import count

from callgate_router.core.request import Conversation, PastCall, Turn

SCALARS = [
    {"type": "string"},
    {"type": "number", "minimum": 0, "default": 0.5},
    {"type": "boolean", "default": False},
    {"type": "string", "enum": ["a", "b"], "default": "a"},
    {"type": "integer", "enum": [1, 2, 3], "default": 2},
    {"type": ["string", "null"], "enum": ["a", None], "default": None},
    {"oneOf": [{"type": "integer"}, {"type": "string"}], "default": 1},
    {"enum": [True, 1, "a"]},
    {"const": 3},
    {"type": "null"},
    {"type": "array"},
    {"type": "array", "items": True},
    {"type": "object"},
    {"type": "object", "additionalProperties": False},
    {},
    True,
]


class Generator:
    """Makes one conversation. `words` are all that its prompt must have."""

    def __init__(self, seed):
        self.words = []
        self._random = random.Random(seed)
        self._numbers = count()
        self._id_style = self._random.choice(["unique"] * 4 + ["restarting", "absent"])

    def history(self, with_tools):
        """Return a conversation with a random history, and with plain tools if any."""
        text = {"type": "string", "description": "Any."}
        parameters = {"type": "object", "properties": {"text": text}}
        tools = [self._tool(parameters) for _ in range(2)] if with_tools else []
        names = [tool["function"]["name"] for tool in tools] or ["look"]
        roles = self._random.choice([[], ["system"], ["developer"], ["system", "developer"]])
        turns = [self._text(role) for role in roles]
        if self._chance(0.9):
            turns.append(self._text("user"))
        for _ in range(self._random.randint(0, 4)):
            turns += self._step(names)
        if not turns or turns[-1].role == "assistant":
            turns.append(self._text("user"))
        return Conversation(turns, tools)

    def schemas(self):
        """Return a question with tools whose schemas are random."""
        tools = [self._tool(self._parameters()) for _ in range(self._random.randint(1, 2))]
        return Conversation([self._text("user")], tools)

    def _word(self, kind):
        self.words.append(f"Z{kind}{next(self._numbers)}z")
        return self.words[-1]

    def _text(self, role):
        return Turn(role, self._word(role))

    def _step(self, names):
        kind = self._random.choice(["calls"] * 4 + ["user", "assistant", "system", "stray"])
        if kind == "calls":
            return self._calls_and_results(names)
        return [self._result("dropped") if kind == "stray" else self._text(kind)]

    def _calls_and_results(self, names):
        calls = [self._call(names, index) for index in range(self._random.choice([1, 1, 2, 3]))]
        turn = Turn(
            role="assistant",
            content=self._random.choice(["", "I will look."]),
            reasoning=self._random.choice(["", "I must look."]),
            calls=tuple(calls),
        )
        following = [self._result(call.id) for call in calls if self._chance(0.85)]
        if self._chance(0.15):
            following.append(self._text(self._random.choice(["user", "system"])))
        self._random.shuffle(following)
        return [turn, *following]

    def _call(self, names, index):
        arguments = json.dumps({"text": self._word("argument")})
        if self._chance(0.1):
            arguments = json.dumps(arguments)
        ids = {"unique": f"call_{next(self._numbers)}", "restarting": f"call_{index}", "absent": ""}
        return PastCall(ids[self._id_style], self._random.choice(names), arguments)

    def _result(self, call_id):
        return Turn("tool", self._word("result"), call_id=call_id or None)

    def _tool(self, parameters):
        function = {"name": self._word("tool"), "description": "A tool.", "parameters": parameters}
        if self._chance(0.1):
            del function["description"]
        return {"type": "function", "function": function}

    def _parameters(self):
        definitions = {}
        make = self._random.choice([self._object] * 6 + [self._reference, self._choice])
        schema = make(definitions, depth=0)
        return schema | {"$defs": definitions} if definitions else schema

    def _object(self, definitions, depth):
        properties = {
            self._word("property"): self._value(definitions, depth + 1)
            for _ in range(self._random.randint(1, 3))
        }
        schema = {"type": "object", "properties": properties}
        return schema | {"required": []} if self._chance(0.5) else schema

    def _value(self, definitions, depth):
        if depth < 3 and self._chance(0.4):
            make = self._random.choice([self._object, self._wrapped, self._reference, self._choice])
            schema = make(definitions, depth)
        else:
            schema = self._random.choice(SCALARS)
        if isinstance(schema, dict) and self._chance(0.7):
            return schema | {"description": "A value."}
        return schema

    def _wrapped(self, definitions, depth):
        inner = self._object(definitions, depth)
        return self._random.choice(
            [
                {"type": "array", "items": inner},
                {"type": "array", "prefixItems": [inner]},
                {"type": "object", "additionalProperties": inner},
                inner | {"type": ["object", "null"]},
                {"properties": inner["properties"]},
            ]
        )

    def _choice(self, definitions, depth):
        keyword = self._random.choice(["anyOf", "oneOf", "allOf"])
        return {keyword: [self._object(definitions, depth), self._reference(definitions, depth)]}

    def _reference(self, definitions, depth):
        name = f"Shape{next(self._numbers)}"
        reference = {"$ref": f"#/$defs/{name}"}
        definitions[name] = self._object(definitions, depth)
        if self._chance(0.3):
            definitions[name]["properties"][self._word("property")] = reference
        return reference

    def _chance(self, probability):
        return self._random.random() < probability
