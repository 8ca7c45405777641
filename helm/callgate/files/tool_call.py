"""`helm test` runs this script. It passes if the first model answers with a tool call.

A model that embeds or scores must do that instead. The test's pod sets URL and MODEL, and also KEY
if the cluster needs one.
"""

import json
import os
import ssl
import sys
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

MODEL = os.environ["MODEL"]
QUESTION = "What is the weather in Paris?"

# The certificate is not verified. It is issued for the names that clients use, and those need not
# include the name of the Service.
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
tls.check_hostname = False
tls.verify_mode = ssl.CERT_NONE


def ask(path, **fields):
    key = os.environ.get("KEY", "").strip()
    request = Request(
        url=f"{os.environ['URL']}/v1/{path}",
        data=json.dumps({"model": MODEL, **fields}).encode() if fields else None,
        headers={"authorization": f"Bearer {key}", "content-type": "application/json"},
    )
    try:
        with urlopen(request, context=tls) as response:
            return json.load(response)
    except HTTPError as error:
        sys.exit(error.read().decode())


task = ask(f"models/{quote(MODEL)}")["task"]
if task == "embed":
    print(len(ask("embeddings", input=QUESTION)["data"][0]["embedding"]), "dimensions")
elif task == "score":
    print(json.dumps(ask("rerank", query=QUESTION, documents=["It rains."])["results"]))
else:
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    [choice] = ask(
        "chat/completions",
        messages=[{"role": "user", "content": QUESTION}],
        tools=[{"type": "function", "function": {"name": "get_weather", "parameters": schema}}],
        tool_choice="required",
        parallel_tool_calls=False,
    )["choices"]
    print(json.dumps(choice))
    sys.exit(0 if choice["finish_reason"] == "tool_calls" else 1)
