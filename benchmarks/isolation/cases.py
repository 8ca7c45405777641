"""This module has the requests that cost a router or an engine the most, each at its limit."""

from typing import NamedTuple

from tests.support.samples import hermes, strict, tool, tool_with, user

CHAT = "/v1/chat/completions"
SCRIPT = {
    "#call": hermes("f", a="a" * 40),
    "#rule": ("=" * 1023 + "y") * 20,
    "#short": "Hello.",
    "": "word " * 30_000,
}
_WORDS = r"^(\S+\s*){1,200}$"


class Case(NamedTuple):
    """A case is a request, which is sent `copies` times at once."""

    body: dict
    path: str = CHAT
    copies: int = 1
    is_read: bool = True


def chat(text="#short", **fields):
    return {"messages": user(text), "max_tokens": 30} | fields


def nested_schema():
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    for _ in range(25):
        schema = {"allOf": [schema], "unevaluatedProperties": False}
    return schema


def router_cases():
    """Yield each case for the replay engine, with its name."""
    nested = tool_with("f", nested_schema())
    yield "Nested `allOf`, `n` 128", Case(chat("#call", tools=[nested], n=128))
    yield "The same, strict", Case(chat("#call", tools=[strict(nested)]))
    many = [strict(tool(f"t{index}", a={"type": "string"})) for index in range(300)]
    yield "300 strict tools", Case(chat(tools=many))
    stops = ["=" * 1023 + chr(0x100 + index) for index in range(64)]
    yield "64 long stop strings, `n` 128", Case(chat("#rule", stop=stops, n=128, max_tokens=100))
    yield "4 MB of words and a marker", Case(chat("a b c d " * 500_000 + "<tool_call>"))
    yield "31 MB of text", Case(chat("a b c d " * 3_900_000))
    yield "12 MB of text and an emoji", Case(chat("a b c d " * 1_500_000 + "🌧"))
    yield "4 MB of markers", Case(chat("<tool_call>" * 370_000))
    yield "10,000 messages", Case(chat(messages=user("a") * 10_000))
    yield "249,000 empty arrays", Case(chat(chat_template_kwargs={"a": [[]] * 249_000}))
    keys = {f"k{index}": 0 for index in range(249_000)}
    yield "249,000 keys", Case(chat(chat_template_kwargs=keys))
    yield "30,000 tokens, `n` 128", Case(chat("a " * 30_000 + "#short", n=128))
    million = {"prompt": "a " * 10**6, "return_token_strs": True}
    yield "`/tokenize`, a million tokens", Case(million, "/tokenize")
    yield "`/detokenize`, a million ids", Case({"tokens": [1000] * 10**6}, "/detokenize")
    echo = {"prompt": "=" * 65_000, "n": 128, "echo": True, "max_tokens": 1, "stream": True}
    yield "6 unread echoes, `n` 128", Case(echo, "/v1/completions", copies=6, is_read=False)
    yield "1,000 requests at once", Case(chat(stream=True), copies=1000)
    yield from grammar_cases()


def engine_cases():
    """Yield each case for vLLM, with its name. The first shows what any request costs there."""
    yield "A plain tool call", Case(chat("#call", tools=[tool("f", ["a"], a={"type": "string"})]))
    yield from grammar_cases()


def grammar_cases():
    deep = {"type": "string", "pattern": "(" * 50_000 + "a" + ")" * 50_000}
    tag = {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": deep}}
    yield "A pattern 50,000 deep", Case(chat(response_format=tag))
    yield "`((.?){100}){100}x`", Case(chat(structured_outputs={"regex": "((.?){100}){100}x"}))
    words = tool("f", ["a"], a={"type": "string", "pattern": _WORDS})
    yield f"`{_WORDS}`, not strict", Case(chat("#call", tools=[words], tool_choice="required"))
    dots = {"json": {"type": "string", "pattern": "^.{1,200}$"}}
    yield "`^.{1,200}$`, `n` 8", Case(chat(structured_outputs=dots, n=8, max_tokens=8))
