"""The bodies and the replies of `/v1/rerank` and `/v1/score`."""

import os
import time
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.json import encode

from callgate_router.apis.body import missing_parameter
from callgate_router.apis.pooling.fields import (
    MAX_INPUTS,
    PoolingFields,
    Texts,
    as_list,
    vectors_of,
)
from callgate_router.apis.serializer import Json
from callgate_router.core.errors import RequestError
from callgate_router.core.events import ReplyEvent, Usage
from callgate_router.core.request import Prompt, RawPrompt, Request


class Document(Struct):
    """A document as Cohere's and Jina's clients may write it."""

    text: str


class RerankBody(PoolingFields, kw_only=True):
    """The body of `/v1/rerank`."""

    query: str
    documents: str | Annotated[list[str | Document], Meta(min_length=1, max_length=MAX_INPUTS)]
    top_n: Annotated[int, Meta(ge=0)] | None = None
    return_documents: bool | None = None

    @property
    def texts(self) -> list[str]:
        if isinstance(self.documents, str):
            return [self.documents]
        return [each if isinstance(each, str) else each.text for each in self.documents]

    def to_request(self) -> Request:
        documents = self.texts
        queries: list[Prompt] = [RawPrompt(self.query)] * len(documents)
        return self._build_request(queries, task="score", param="documents", documents=documents)


class ScoreBody(PoolingFields, kw_only=True):
    """The body of `/v1/score`. vLLM has several names for its two lists."""

    queries: Texts | None = None
    text_1: Texts | None = None
    data_1: Texts | None = None
    documents: Texts | None = None
    items: Texts | None = None
    text_2: Texts | None = None
    data_2: Texts | None = None

    def to_request(self) -> Request:
        """One query is paired with every document, and several each with their own."""
        queries_param, queries = self._first_given("queries", "text_1", "data_1")
        param, documents = self._first_given("documents", "items", "text_2", "data_2")
        if len(queries) == 1:
            queries = queries * len(documents)
        if len(queries) != len(documents):
            message = f"`{queries_param}` must have one text, or one for each of `{param}`."
            raise RequestError(message, queries_param)
        prompts: list[Prompt] = [RawPrompt(query) for query in queries]
        return self._build_request(prompts, task="score", param=param, documents=documents)

    def _first_given(self, *names: str) -> tuple[str, list[str]]:
        for name in names:
            if (texts := getattr(self, name)) is not None:
                return name, as_list(texts)
        raise missing_parameter(names[0])


def _new_id() -> str:
    return f"score-{os.urandom(16).hex()}"


@dataclass(frozen=True)
class RerankSerializer:
    """The `WholeSerializer` of `/v1/rerank`. The best document comes first."""

    body: RerankBody
    model: str
    id: str = field(default_factory=_new_id)
    streaming = False

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        scores = [score for [score] in vectors_of(choices)]
        ranking = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
        texts = self.body.texts
        results = []
        for index in ranking[: self.body.top_n or None]:
            result: Json = {"index": index, "relevance_score": scores[index]}
            if self.body.return_documents is not False:
                result["document"] = {"text": texts[index]}
            results.append(result)
        return encode(_envelope(self.id, self.model, usage) | {"results": results})


@dataclass(frozen=True)
class ScoreSerializer:
    """The `WholeSerializer` of `/v1/score`."""

    body: ScoreBody
    model: str
    id: str = field(default_factory=_new_id)
    streaming = False

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        data = [
            {"index": index, "object": "score", "score": score}
            for index, [score] in enumerate(vectors_of(choices))
        ]
        fields = {"object": "list", "created": int(time.time()), "data": data}
        return encode(_envelope(self.id, self.model, usage) | fields)


def _envelope(id: str, model: str, usage: Usage) -> Json:
    return {
        "id": id,
        "model": model,
        "usage": {"prompt_tokens": usage.prompt_tokens, "total_tokens": usage.prompt_tokens},
    }
