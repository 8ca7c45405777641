"""Tools, messages and model outputs that many tests share."""

import json


def tool(name, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {
        "type": "function",
        "function": {"name": name, "description": f"Run {name}.", "parameters": schema},
    }


def strict(declared):
    return declared | {"function": declared["function"] | {"strict": True}}


def tool_with(name, parameters):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


WEATHER = tool("get_weather", ["city"], city={"type": "string"})
TIME = tool("get_time")
TOOLS = [WEATHER, TIME]
RESPONSES_TOOLS = [{"type": "function", **each["function"]} for each in TOOLS]
ANTHROPIC_TOOLS = [
    {"name": each["name"], "description": each["description"], "input_schema": each["parameters"]}
    for each in RESPONSES_TOOLS
]


def user(text):
    return [{"role": "user", "content": text}]


def hermes(name, **arguments):
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


def write_script(path, script):
    path.write_text(
        "".join(json.dumps({"match": match, "text": text}) + "\n" for match, text in script.items())
    )
    return str(path)
