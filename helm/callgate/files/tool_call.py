"""`helm test` runs this script. It passes if the first model answers with a tool call.

The test's pod sets URL and MODEL, and also KEY if the cluster needs one.
"""

import json
import os
import ssl
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
body = {
    "model": os.environ["MODEL"],
    "messages": [{"role": "user", "content": "What is the weather in Paris?"}],
    "tools": [{"type": "function", "function": {"name": "get_weather", "parameters": parameters}}],
    "tool_choice": "required",
    "parallel_tool_calls": False,
}
key = os.environ.get("KEY", "").strip()
request = Request(
    url=f"{os.environ['URL']}/v1/chat/completions",
    data=json.dumps(body).encode(),
    headers={"authorization": f"Bearer {key}", "content-type": "application/json"},
)

# The certificate is not verified. It is issued for the names that clients use, and those need not
# include the name of the Service.
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
tls.check_hostname = False
tls.verify_mode = ssl.CERT_NONE

try:
    with urlopen(request, context=tls) as response:
        [choice] = json.load(response)["choices"]
except HTTPError as error:
    sys.exit(error.read().decode())
print(json.dumps(choice))
sys.exit(0 if choice["finish_reason"] == "tool_calls" else 1)
