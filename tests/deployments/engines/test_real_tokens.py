"""Token ids, logprobs and limits on sampling, on both real engines, with a small model."""

import re

import pytest

from tests.support.models import SMALL
from tests.support.rollouts import extensions, logprob_errors, rollout
from tests.support.samples import user
from tests.support.servers import REAL_ENGINES, needs_vllm, router_with_weights
from tests.support.vision_model import TEMPLATE

pytestmark = pytest.mark.slow
TEXT = "The capital of France is Paris. " * 45  # More than one part of a prompt, and two blocks.


@pytest.fixture(scope="module", params=REAL_ENGINES)
def server(request):
    arguments = {"dtype": "float32", "max_model_len": 4608, "enforce_eager": True}
    model = {
        "name": "m",
        "model": SMALL,
        "engine": request.param,
        "engine_args": arguments,
        "chat_template": {"name": "with tools", "text": TEMPLATE},
    }
    with router_with_weights(model) as client:
        yield client


def complete(server, prompt, **fields):
    response = server.http.post(
        "/v1/completions", json={"prompt": prompt, "temperature": 0} | fields
    )
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]


@pytest.fixture(scope="module")
def reference():
    """The ids of TEXT, and the logprobs of the whole vocabulary after each, from transformers."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    ids = AutoTokenizer.from_pretrained(SMALL).encode(TEXT)
    network = AutoModelForCausalLM.from_pretrained(SMALL, dtype=torch.float32)
    with torch.inference_mode():
        return ids, network(torch.tensor([ids])).logits[0].log_softmax(-1)


def test_an_echo_has_the_models_own_logprobs_even_if_the_prompt_is_cached(server, reference):
    ids, logprobs = reference
    complete(server, TEXT, max_tokens=1)
    choice = complete(server, TEXT, max_tokens=1, echo=True, logprobs=1)
    scores = choice["logprobs"]
    expected = [float(logprobs[place, id]) for place, id in enumerate(ids[1:])]
    expected.append(float(logprobs[-1].max()))
    assert (scores["token_logprobs"][0], scores["top_logprobs"][0]) == (None, None)
    assert scores["token_logprobs"][1:] == pytest.approx(expected, abs=0.002)
    assert "".join(scores["tokens"]) == choice["text"]
    assert scores["text_offset"][:3] == [0, 3, 11]

    stream = server.sdk.completions.create(
        model="m", prompt=TEXT, max_tokens=2, echo=True, logprobs=1, temperature=0, stream=True
    )
    streamed = [token for chunk in stream for token in chunk.choices[0].logprobs.tokens]
    assert streamed[:-1] == scores["tokens"]


def test_prompt_logprobs_have_each_token_with_its_rank_and_the_likeliest(server, reference):
    ids, logprobs = reference
    choice = complete(server, ids[:6], max_tokens=0, prompt_logprobs=2)
    first, *positions = choice["prompt_logprobs"]
    assert (first, choice["text"], len(positions)) == (None, "", 5)
    for row, id, entries in zip(logprobs, ids[1:], positions, strict=False):
        ranked = row.argsort(descending=True).tolist()
        assert {int(each): entry["rank"] for each, entry in entries.items()} == {
            each: ranked.index(each) + 1 for each in (id, *ranked[:2])
        }
    assert positions[0][str(ids[1])]["decoded_token"] == " capital"
    assert complete(server, ids[:1], max_tokens=0, prompt_logprobs=0)["prompt_logprobs"] == [None]
    chat = server.chat(user("Hi"), max_tokens=1, prompt_logprobs=0).json()
    assert len(chat["prompt_logprobs"]) == chat["usage"]["prompt_tokens"]


def test_the_stop_token_has_a_logprob_and_tokens_can_be_spelled_as_ids(server):
    fields = {"logprobs": True, "top_logprobs": 1, "return_token_ids": True, "temperature": 0}
    fields |= {"return_tokens_as_token_ids": True, "structured_outputs": {"choice": ["a b"]}}
    choice = server.choice(user("Hi"), **fields)
    tokens = [each["token"] for each in choice["logprobs"]["content"]]
    assert tokens == [f"token_id:{id}" for id in choice["token_ids"]]
    assert bytes(choice["logprobs"]["content"][-1]["bytes"]) == b"<|im_end|>"
    scores = [chunk["choices"][0]["logprobs"] for chunk in server.chunks(user("Hi"), **fields)]
    assert [each["token"] for score in scores if score for each in score["content"]] == tokens


def test_only_allowed_tokens_and_no_bad_words_are_written(server):
    allowed = complete(server, "One", allowed_token_ids=[100, 200], return_token_ids=True)
    assert set(allowed["token_ids"]) <= {100, 200}
    prompt = "New York, New York, New York, New York,"
    assert complete(server, prompt, max_tokens=2)["text"] == " New York"
    assert "New" not in complete(server, prompt, max_tokens=4, bad_words=["New"])["text"]
    text = complete(server, prompt, max_tokens=2, bad_words=["New York"])["text"]
    assert (text.startswith(" New"), "York" in text) == (True, False)


def test_a_grammar_that_no_allowed_token_fits_fails_only_its_request(server):
    fields = {"prompt": "a", "allowed_token_ids": [100], "guided_choice": ["yes"]}
    assert server.http.post("/v1/completions", json=fields).status_code == 400
    assert complete(server, "a", guided_choice=["yes"])["text"] == "yes"


@pytest.mark.parametrize("updates", [3, 5])
def test_a_reply_that_moves_stays_within_its_grammar(server, updates):
    grammar = 'root ::= "zq xj vk " [0-9] [0-9] " qqq"'
    undisturbed = complete(server, "Once", max_tokens=30, guided_grammar=grammar)
    before = server.metric("callgate_resumed_streams_total")
    server.engines["m"].updates = updates
    assert complete(server, "Once", max_tokens=30, guided_grammar=grammar) == undisturbed
    assert re.fullmatch(r"zq xj vk \d\d qqq", undisturbed["text"])
    assert server.metric("callgate_resumed_streams_total") == before + 1


def test_reasoning_ends_at_its_budget_and_a_constrained_answer_follows(server):
    begun = [*user("Hi"), {"role": "assistant", "content": "<think>Well"}]
    choice = server.choice(
        begun,
        continue_final_message=True,
        thinking_token_budget=4,
        guided_choice=["wet", "dry"],
        logprobs=True,
        temperature=0,
        max_tokens=40,
    )
    tokens = [each["token"] for each in choice["logprobs"]["content"]]
    assert "".join(tokens[4:]).startswith("</think>")
    assert (choice["message"]["content"] in ("wet", "dry"), choice["finish_reason"]) == (
        True,
        "stop",
    )


def test_a_sampled_loop_is_one_sequence_with_the_logprobs_of_one_pass(server):
    steps = rollout(server, seed=1, turns=3, exact_history=True, max_tokens=12)
    assert extensions(steps) == [True, True]
    assert max(logprob_errors(server, steps, "m")) < 0.005


@pytest.mark.parametrize("server", [pytest.param("vllm", marks=needs_vllm)], indirect=True)
def test_a_long_conversations_next_turn_reaches_the_engine_whole(server):
    from transformers import AutoTokenizer

    reference = AutoTokenizer.from_pretrained(SMALL, chat_template=TEMPLATE)
    messages, replies = user("Begin."), []
    for number in range(14):
        question = f"{number} " + "international " * (340 if number < 12 else 1)
        messages += [{"role": "assistant", "content": "Yes."}, *user(question)]
        if number >= 11:
            replies.append(server.chat(messages, max_tokens=1, return_token_ids=True).json())
    ids = reference.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    assert replies[-1]["prompt_token_ids"] == ids
    # As a plain completion it is sent whole, so this hits only if the engine had the same ids.
    whole = server.http.post("/v1/completions", json={"prompt": ids, "max_tokens": 1}).json()
    assert whole["usage"]["prompt_tokens_details"]["cached_tokens"] > 4096
