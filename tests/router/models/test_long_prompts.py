"""Long prompts are encoded in windows, with the reference's ids, and only until they cannot fit."""

import json
import random

import pytest

from callgate_router.core.request import Conversation, RawPrompt, Turn
from callgate_router.models import model as model_module
from callgate_router.models.tokenizers import windows
from callgate_router.models.tokenizers.windows import PromptTooLong
from tests.support import tokenizers
from tests.support.samples import user

FRAGMENTS = [
    " ", "  ", "\n", "\n\n", "The", " word", "'s", "1234567", "...", "{\"k\": 1}", "東京", "。",
    "é", "e\u0301", "🌧️", "x" * 90, " " * 70, "=" * 100, "<|im_end|>", "<tool_call>",
]  # fmt: skip
every_tokenizer = pytest.mark.parametrize("kind", [*tokenizers.HUGGING_FACE, tokenizers.MISTRAL_V3])


def long_text(seed):
    return "".join(random.Random(seed).choices(FRAGMENTS, k=1500))


@every_tokenizer
def test_windows_change_no_id_and_no_text(kind, monkeypatch):
    model = tokenizers.load(kind)
    text = long_text(kind)
    prompts = [Conversation([Turn("user", text)]), RawPrompt(text), RawPrompt(text, False)]
    whole = [model.encode(prompt, scope="whole") for prompt in prompts]
    for module in (windows, model_module):
        monkeypatch.setattr(module, "WINDOW_CHARACTERS", 1024)
    monkeypatch.setattr(windows, "_WINDOW_TOKENS", 37)
    assert [model.encode(prompt, scope="windows") for prompt in prompts] == whole
    for ids in whole:
        assert model.decode(ids.tolist(), "tokens") == model.tokenizer.decode(ids)


@pytest.mark.parametrize("character", ["=", "7", "東", " "])
def test_a_word_of_several_windows_keeps_its_text(character):
    model = tokenizers.load("granite")
    text = character * 100_000
    assert model.decode(model.encode(RawPrompt(text, False)).tolist(), "tokens") == text


@pytest.mark.parametrize("marker", ["", "<tool_call>"])
def test_little_more_than_the_limit_is_tokenized(monkeypatch, marker):
    model = tokenizers.load("granite")
    lengths = []
    encode_batch = model.tokenizer.encode_batch

    def counting(texts, *arguments):
        lengths.extend(map(len, texts))
        return encode_batch(texts, *arguments)

    monkeypatch.setattr(model.tokenizer, "encode_batch", counting)
    with pytest.raises(PromptTooLong):
        model.encode(Conversation([Turn("user", f"{marker}a b c d " * 200_000)]), max_tokens=9000)
    assert 0 < sum(lengths) < 2 * windows.WINDOW_CHARACTERS


@pytest.mark.parametrize(
    ("words", "size"), [(5000, "has 50"), (10**5, "has at least"), (3 * 10**6, "characters")]
)
def test_each_api_reports_the_overflow_as_its_agents_expect(server, words, size):
    body = {"messages": user("a " * words), "max_tokens": 1}
    error = server.http.post("/v1/chat/completions", json=body).json()["error"]
    assert (error["code"], size in error["message"]) == ("context_length_exceeded", True)
    message = server.http.post("/v1/messages", json=body).json()["error"]["message"]
    assert message.startswith("prompt is too long: ")


def test_values_inside_the_arguments_of_calls_are_counted(server):
    def call(arguments):
        return {"id": "a", "function": {"name": "f", "arguments": arguments}}

    many = json.dumps({"a": [[]] * 100_000}, separators=(",", ":"))
    messages = [{"role": "assistant", "tool_calls": [call('"'), *map(call, [many] * 3)]}]
    assert "The calls' arguments have more than" in server.chat(messages).text


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/v1/completions", {"prompt": "=" * 100_000, "n": 128, "echo": True}, "echo"),
        ("/v1/completions", {"prompt": "\x01" * 20_000, "n": 128, "echo": True}, "echo"),
        ("/v1/chat/completions", {"messages": user("a"), "documents": "deep"}, "documents"),
    ],
)
def test_what_would_multiply_is_refused(server, path, body, param):
    if "documents" in body:
        deep = [0] * 50_000
        for _ in range(50):
            deep = [deep]
        body["documents"] = [{"a": deep}]
    error = server.http.post(path, json=body).json()["error"]
    assert (error["code"], error["param"]) == ("request_too_large", param)
