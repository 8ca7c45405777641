"""This module makes random requests whose schemas, patterns and grammars are meant to be costly."""

from tests.support.samples import strict, tool_with, user

_ATOMS = [".", r"\S", r"\w", r"\s", "[^a]", "[a-z]", "a", r"\d", r"\p{L}", "[\\x00-\U0010ffff]"]
_COUNTS = [2, 10, 60, 200, 1000, 100_000]


def pattern(rng, depth=3):
    if not depth:
        return rng.choice(_ATOMS)
    inner = pattern(rng, depth - 1)
    count = rng.choice(_COUNTS)
    match rng.randrange(7):
        case 0:
            return f"({inner}){rng.choice('?*+')}"
        case 1:
            return f"({inner}){{{rng.choice([0, 1, count])},{count}}}"
        case 2:
            return f"({inner}|{pattern(rng, depth - 1)})"
        case 3:
            return inner + pattern(rng, depth - 1)
        case 4:
            return f"({inner}?){{{count}}}"
        case 5 if depth == 3:
            return "(" * count + inner + ")" * count
    return inner


def schema(rng):
    """Return the schema of an object with the property `a`."""
    value = _value(rng)
    root = {"type": "object", "properties": {"a": value}, "required": ["a"]}
    count = rng.choice([5, 12, 25])
    match rng.randrange(6):
        case 0:
            for _ in range(count):
                root = {"allOf": [root], "unevaluatedProperties": False}
        case 1:
            keyword = rng.choice(["allOf", "anyOf", "oneOf"])
            levels = {
                f"d{level}": {keyword: [{"$ref": f"#/$defs/d{level + 1}"}] * 2}
                for level in range(count)
            }
            root["$defs"] = levels | {f"d{count}": value}
            root["properties"]["a"] = {"$ref": "#/$defs/d0"}
        case 2:
            root["properties"] |= {f"p{index}": _value(rng) for index in range(count)}
        case 3:
            root["patternProperties"] = {pattern(rng): value for _ in range(count)}
    return root


def _value(rng, depth=2):
    count = rng.choice(_COUNTS)
    match rng.randrange(7 if depth else 4):
        case 0 | 1:
            return {"type": "string", "pattern": pattern(rng)}
        case 2:
            return {"type": "string", "minLength": rng.choice(_COUNTS), "maxLength": count}
        case 3:
            return {"enum": list(range(min(count, 1000)))}
        case 4:
            return {"type": "array", "items": _value(rng, depth - 1), "minItems": count}
        case 5:
            return {"anyOf": [_value(rng, 0)] * min(count, 10)}
    return {"type": "integer", "minimum": -(10 ** rng.choice([3, 18, 300])), "multipleOf": count}


def ebnf(rng):
    names = ["root", *(f"r{index}" for index in range(rng.randrange(4)))]

    def alternative():
        symbols = rng.choices([*names, '"a"', '""', "[^a]", "[a-z]*"], k=rng.randint(1, 3))
        return " ".join(symbols)

    def rule(name):
        return f"{name} ::= " + " | ".join(alternative() for _ in range(rng.randint(1, 3)))

    return "\n".join(map(rule, names))


def chat_body(rng):
    """Return a request for a call to the tool `f`, or for a constrained answer."""
    body = {"messages": user("#call"), "max_tokens": 40, "n": rng.choice([1, 1, 8])}
    match rng.randrange(7):
        case 0:
            return body | {"tools": [tool_with("f", schema(rng))]}
        case 1:
            return body | {"tools": [tool_with("f", schema(rng))], "tool_choice": "required"}
        case 2:
            return body | {"tools": [strict(tool_with("f", schema(rng)))]}
        case 3:
            return body | {"structured_outputs": {"json": schema(rng)}}
        case 4:
            return body | {"structured_outputs": {"regex": pattern(rng)}}
        case 5:
            return body | {"structured_outputs": {"grammar": ebnf(rng)}}
    element = {"type": "json_schema", "json_schema": schema(rng)}
    return body | {"response_format": {"type": "structural_tag", "format": element}}
