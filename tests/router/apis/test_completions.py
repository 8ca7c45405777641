"""The Completions API, with OpenAI's SDK."""

import pytest

HELLO = "Hello there, world. The end."


def test_text_and_token_ids_give_the_same_reply(server):
    tokenized = server.http.post("/tokenize", json={"model": "m", "prompt": "Say #hello"})
    ids = tokenized.json()["tokens"]
    for prompt in ("Say #hello", ids, [ids]):
        reply = server.sdk.completions.create(model="m", prompt=prompt)
        assert (reply.choices[0].text, reply.usage.prompt_tokens) == (HELLO, len(ids))
    assert server.http.post("/detokenize", json={"tokens": ids}).json() == {"prompt": "Say #hello"}


@pytest.mark.parametrize(
    ("fields", "texts"),
    [
        ({"prompt": "#long"}, ["word" + " word" * 15]),
        ({"prompt": "#hello ", "echo": True}, ["#hello " + HELLO]),
        (
            {"prompt": ["#hello", "#long"], "n": 2, "max_tokens": 1},
            ["Hello", "Hello", "word", "word"],
        ),
        ({"prompt": "#call", "max_tokens": 3}, ['<tool_call>\n{"']),
    ],
)
def test_streamed_and_whole_replies_agree(server, fields, texts):
    streamed = [""] * len(texts)
    for chunk in server.sdk.completions.create(model="m", stream=True, **fields):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    whole = server.sdk.completions.create(model="m", **fields)
    assert [choice.text for choice in whole.choices] == streamed == texts
