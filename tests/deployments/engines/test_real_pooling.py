"""Embeddings and scores on both real engines, against what transformers computes."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from callgate import LLM, ConfigError
from tests.support.models import EMBEDDER, RERANKER
from tests.support.samples import user
from tests.support.servers import REAL_ENGINES, router_with_weights
from tests.support.tenants import access, usage_record

pytestmark = pytest.mark.slow

TEXTS = ["The cat sat on the mat.", "Berlin has 3.5 million inhabitants.", "東京 café"]
QUERY = "How many people live in Berlin?"
LONG = "A long story about many things. " * 200


@pytest.fixture(scope="module", params=REAL_ENGINES)
def server(request, tmp_path_factory):
    keys = {"engine": request.param, "max_waiting_requests": 8, "max_running_requests": 8}
    keys["engine_args"] = {"enforce_eager": True, "dtype": "float32"}
    usage_log = tmp_path_factory.mktemp("pooling") / "usage"
    with router_with_weights(
        keys | {"name": "embed", "model": EMBEDDER},
        keys | {"name": "rerank", "model": RERANKER},
        usage_log=str(usage_log),
        **access(a={}, poor={"limits": {"tokens_per_minute": 30}}),
    ) as client:
        tenant = client.with_key("a")
        tenant.engines, tenant.usage_log = client.engines, usage_log
        yield tenant


@cache
def reference(name, network_class):
    return AutoTokenizer.from_pretrained(name), network_class.from_pretrained(name)


def reference_embedding(text, **options):
    tokenizer, network = reference(EMBEDDER, AutoModel)
    states = network(**tokenizer(text, return_tensors="pt", **options)).last_hidden_state
    vector = torch.nn.functional.normalize(states[0].mean(0), dim=0)
    return pytest.approx(vector.tolist(), abs=1e-4)


def reference_score(query, document, **options):
    tokenizer, network = reference(RERANKER, AutoModelForSequenceClassification)
    inputs = tokenizer([query], [document], return_tensors="pt", **options)
    return pytest.approx(network(**inputs).logits.item(), abs=1e-3)


def embed(server, input, **fields):
    reply = server.sdk.embeddings.create(model="embed", input=input, extra_body=fields)
    return [item.embedding for item in reply.data]


@pytest.mark.parametrize("encoding", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
def test_embeddings_are_the_references(server, encoding):
    reply = server.sdk.embeddings.create(model="embed", input=TEXTS, **encoding)
    assert [item.embedding for item in reply.data] == [*map(reference_embedding, TEXTS)]
    assert (reply.model, reply.usage.prompt_tokens) == ("embed", 9 + 10 + 5)


def test_token_ids_are_taken_as_they_are(server):
    ids = server.http.post("/tokenize", json={"model": "embed", "prompt": TEXTS[0]}).json()[
        "tokens"
    ]
    assert embed(server, ids) == embed(server, [ids]) == [reference_embedding(TEXTS[0])]


@pytest.mark.parametrize(("asked", "tokens"), [(-1, 256), (10, 10)])
def test_a_long_text_is_cut_if_asked(server, asked, tokens):
    expected = reference_embedding(LONG, truncation=True, max_length=tokens)
    texts = [LONG, " " * 9000 + LONG * 30]
    assert embed(server, texts, truncate_prompt_tokens=asked) == [expected] * 2


def test_more_inputs_than_the_queue_holds_come_back_in_order(server):
    texts = [f"number {number}" for number in range(30)]
    with ThreadPoolExecutor(3) as pool:
        for vectors in pool.map(embed, [server] * 3, [texts] * 3):
            assert len(vectors) == 30
            assert vectors[::10] == [*map(reference_embedding, texts[::10])]


def test_a_lost_engines_inputs_run_again_and_count_once(server):
    server.engines["embed"].updates = 2
    reply = server.http.post("/v1/embeddings", json={"model": "embed", "input": TEXTS})
    assert [item["embedding"] for item in reply.json()["data"]] == [
        *map(reference_embedding, TEXTS)
    ]
    assert server.engines["embed"].updates is None
    record = usage_record(server.usage_log, reply)
    assert (record["model"], record["prompt_tokens"], record["output_tokens"]) == ("embed", 24, 0)


@pytest.mark.parametrize("path", ["/rerank", "/v1/rerank", "/v2/rerank"])
def test_the_best_documents_come_first_with_the_references_scores(server, path):
    body = {"model": "rerank", "query": QUERY, "documents": TEXTS, "top_n": 2}
    best, second = server.http.post(path, json=body).json()["results"]
    score = reference_score(QUERY, TEXTS[1])
    assert best == {"index": 1, "relevance_score": score, "document": {"text": TEXTS[1]}}
    assert second["relevance_score"] == reference_score(QUERY, TEXTS[second["index"]])


@pytest.mark.parametrize(
    ("query", "document"), [(QUERY, LONG), (LONG, QUERY), (LONG, LONG), (QUERY, ""), ("", QUERY)]
)
def test_a_pair_is_cut_as_the_tokenizer_cuts_it(server, query, document):
    body = {"model": "rerank", "text_1": query, "text_2": document, "truncate_prompt_tokens": 40}
    [item] = server.http.post("/v1/score", json=body).json()["data"]
    assert item["score"] == reference_score(query, document, truncation=True, max_length=40)


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("embeddings", {"input": ["a", LONG]}, 400, "length is 256 tokens"),
        ("embeddings", {"input": "a", "dimensions": 64}, 400, "no Matryoshka model"),
        ("embeddings", {"input": "a", "truncate_prompt_tokens": 300}, 400, "limit of 256"),
        ("embeddings", {"input": "a", "truncate_prompt_tokens": 1}, 400, "leaves no room"),
        ("embeddings", {"input": [[10**6]]}, 400, "`input[0]` has token id"),
        ("embeddings", {"input": [[1], []]}, 400, "`input[1]` is empty"),
        ("embeddings", {"input": ["a", 1]}, 400, "input[1]"),
        ("embeddings", {"input": ["a"] * 2049}, 400, "more than 2048"),
        ("embeddings", {"model": "rerank", "input": "a"}, 400, "Use /v1/rerank"),
        ("rerank", {"query": "a", "documents": ["b"]}, 400, "Use /v1/embeddings"),
        ("score", {"queries": ["a", "b"], "documents": ["c"] * 3}, 400, "one for each"),
        ("chat/completions", {"messages": user("Hi")}, 400, "Use /v1/embeddings"),
        ("completions", {"prompt": "Hi"}, 400, "Use /v1/embeddings"),
    ],
)
def test_a_refusal_says_why(server, path, body, status, words):
    response = server.http.post(f"/v1/{path}", json={"model": "embed"} | body)
    assert response.status_code == status
    assert words in response.json()["error"]["message"]


def test_keys_and_limits_apply(server):
    def status(key):
        body = {"model": "embed", "input": TEXTS}
        return server.with_key(key).http.post("/v1/embeddings", json=body).status_code

    assert [status("wrong"), status("poor"), status("poor")] == [401, 200, 429]


def test_a_matryoshka_model_with_a_dense_layer_is_cut_and_then_normalised(tmp_path):
    from safetensors.torch import save_file

    tokenizer, network = reference(EMBEDDER, AutoModel)
    tokenizer.save_pretrained(tmp_path)
    network.save_pretrained(tmp_path)
    weight = torch.randn(16, 384, generator=torch.manual_seed(0))
    kinds = ("Pooling", "Dense", "Normalize")
    files = {
        "config.json": network.config.to_dict() | {"is_matryoshka": True},
        "modules.json": [{"type": f"sentence_transformers.models.{k}", "path": k} for k in kinds],
        "Pooling/config.json": {"pooling_mode_cls_token": True},
        "Dense/config.json": {"out_features": 16, "activation_function": "torch.nn.Identity"},
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    save_file({"linear.weight": weight}, tmp_path / "Dense/model.safetensors")

    with LLM(tmp_path, engine="transformers") as llm:
        [item] = llm.embed(TEXTS[0], dimensions=4)["data"]
    first_state = network(**tokenizer(TEXTS[0], return_tensors="pt")).last_hidden_state[0, 0]
    expected = torch.nn.functional.normalize((weight @ first_state)[:4], dim=0)
    assert item["embedding"] == pytest.approx(expected.tolist(), abs=1e-4)


def test_a_classifier_with_the_default_of_two_labels_is_refused(tmp_path):
    tokenizer, network = reference(RERANKER, AutoModelForSequenceClassification)
    tokenizer.save_pretrained(tmp_path)
    settings = {key: value for key, value in network.config.to_dict().items() if "label" not in key}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(ConfigError, match="a classifier with 2 labels"):
        LLM(tmp_path)
