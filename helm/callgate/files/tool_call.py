"""`helm test`: the first model must call a tool."""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
body = {
    "model": os.environ["MODEL"],
    "messages": [{"role": "user", "content": "What is the weather in Paris?"}],
    "tools": [{"type": "function", "function": {"name": "get_weather", "parameters": schema}}],
    "tool_choice": "required",
    "parallel_tool_calls": False,
}
headers = {"authorization": f"Bearer {os.environ.get('KEY', '').strip()}", "content-type": "application/json"}
try:
    with urlopen(Request(f"{os.environ['URL']}/v1/chat/completions", json.dumps(body).encode(), headers)) as response:
        [choice] = json.load(response)["choices"]
except HTTPError as error:
    sys.exit(error.read().decode())
print(json.dumps(choice))
sys.exit(choice["finish_reason"] != "tool_calls")
