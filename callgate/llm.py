"""`LLM` answers chats and completions, embeds and reranks from Python, with no server."""

import asyncio
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import msgspec

from callgate.unknown_fields import describe_unknown_fields
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.completions import CompletionBody
from callgate_router.apis.pooling.embeddings import EmbeddingsBody
from callgate_router.apis.pooling.scores import RerankBody
from callgate_router.core.errors import RequestError

Json = dict[str, Any]

_CHAT_URL = "/v1/chat/completions"
_COMPLETIONS_URL = "/v1/completions"


class LLM:
    """An `LLM` is one model, loaded in this process.

    `keys` are those of a model in the configuration. Requests take the fields of the HTTP API, and
    replies are its JSON bodies. A refused request raises `RequestError`. An unknown field is
    ignored, as it is over HTTP, but with a `UserWarning`.
    """

    def __init__(self, model: str | os.PathLike[str], **keys: Any) -> None:
        # The router and the engines are imported on first use, so that `import callgate` is quick.
        from callgate_deployments.local.offline import OfflineRouter
        from callgate_router.config.loading import parse_config

        model_keys = {"model": os.fspath(model)}
        for key, value in keys.items():
            model_keys[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
        self._offline = OfflineRouter(parse_config({"models": [model_keys]}))

    def chat(self, messages: Sequence[Mapping[str, Any]], **fields: Any) -> Json:
        """Return the Chat Completions reply to one conversation."""
        _warn_of_unknown_fields(fields, ChatBody)
        return self._offline.run(self._answer(_CHAT_URL, {"messages": messages, **fields}))

    def complete(self, prompt: str | Sequence[str] | Sequence[int], **fields: Any) -> Json:
        """Return the Completions reply to a text, to several texts, or to a list of token ids."""
        _warn_of_unknown_fields(fields, CompletionBody)
        return self._offline.run(self._answer(_COMPLETIONS_URL, {"prompt": prompt, **fields}))

    def embed(self, input: str | Sequence[str] | Sequence[Sequence[int]], **fields: Any) -> Json:
        """Return the Embeddings reply to a text, to several texts, or to lists of token ids."""
        _warn_of_unknown_fields(fields, EmbeddingsBody)
        return self._offline.run(self._answer("/v1/embeddings", {"input": input, **fields}))

    def rerank(self, query: str, documents: Sequence[str], **fields: Any) -> Json:
        """Return the reply of `/v1/rerank`, which has the best document first."""
        _warn_of_unknown_fields(fields, RerankBody)
        body = {"query": query, "documents": documents, **fields}
        return self._offline.run(self._answer("/v1/rerank", body))

    def chat_each(
        self, conversations: Iterable[Sequence[Mapping[str, Any]]], **fields: Any
    ) -> list[Json | RequestError]:
        """Answer many conversations concurrently, and return the replies in the same order.

        A refusal is not raised. Its `RequestError` takes the place of the reply.
        """
        _warn_of_unknown_fields(fields, ChatBody)
        return self._offline.run(self._chat_each(list(conversations), fields))

    def close(self) -> None:
        """Unload the model. Leaving a `with` block does the same."""
        self._offline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _chat_each(self, conversations: list[Any], fields: Json) -> list[Json | RequestError]:
        slots = asyncio.Semaphore(self._offline.capacity)

        async def reply_or_refusal(messages: Any) -> Json | RequestError:
            async with slots:
                try:
                    return await self._answer(_CHAT_URL, {"messages": messages, **fields})
                except RequestError as error:
                    return error

        return await asyncio.gather(*map(reply_or_refusal, conversations))

    async def _answer(self, url: str, body: Json) -> Json:
        """Give the body, as JSON, to the code that serves `url`, so it is checked as over HTTP."""
        from callgate_router.service.endpoints import answer

        try:
            request = msgspec.json.encode(body, enc_hook=_to_builtin)
        except (TypeError, UnicodeError, RecursionError) as error:
            raise RequestError(f"The request cannot be written as JSON: {error}") from None
        reply = await answer(self._offline.router, url, request)
        return msgspec.json.decode(reply, type=Json)


def _warn_of_unknown_fields(fields: Json, body_type: type[msgspec.Struct]) -> None:
    for message in describe_unknown_fields(fields, body_type):
        # Level 3 is the caller of the `LLM` method that called this function.
        warnings.warn(message, UserWarning, stacklevel=3)


def _to_builtin(value: object) -> object:
    """Convert a value that msgspec cannot encode into one that it can."""
    from pydantic import BaseModel

    if isinstance(value, BaseModel):  # Such as a message that the `openai` SDK returned.
        return value.model_dump(exclude_none=True)
    if isinstance(value, str):  # A subclass, such as an item of a NumPy array.
        return str(value)
    raise TypeError(f"it has a value of type {type(value).__name__}")
