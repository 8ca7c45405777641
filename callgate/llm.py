"""Chats and completions from Python, with no server."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import msgspec

from callgate_router.errors import RequestError

Json = dict[str, Any]


class LLM:
    """One model, loaded in this process. `keys` are those of a model in the configuration.

    Requests have the fields of the HTTP API, and replies are its JSON bodies. A refusal raises `RequestError`.
    """

    def __init__(self, model: str | os.PathLike[str], **keys: Any) -> None:
        from callgate_deployments.offline import Offline
        from callgate_router.config.loading import parse_config

        given = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in keys.items()}
        self._offline = Offline(parse_config({"models": [{"model": os.fspath(model), **given}]}))

    def chat(self, messages: Sequence[Mapping[str, Any]], **fields: Any) -> Json:
        return self._offline.run(self._answer("/v1/chat/completions", {"messages": messages, **fields}))

    def complete(self, prompt: str | Sequence[str] | Sequence[int], **fields: Any) -> Json:
        return self._offline.run(self._answer("/v1/completions", {"prompt": prompt, **fields}))

    def chat_each(
        self, conversations: Iterable[Sequence[Mapping[str, Any]]], **fields: Any
    ) -> list[Json | RequestError]:
        """Run them together. Results are in order, and a refusal takes the place of its reply."""
        return self._offline.run(self._chat_each(list(conversations), fields))

    def close(self) -> None:
        self._offline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _chat_each(self, conversations: list[Any], fields: Json) -> list[Json | RequestError]:
        slots = asyncio.Semaphore(self._offline.capacity)

        async def one(messages: Any) -> Json | RequestError:
            async with slots:
                try:
                    return await self._answer("/v1/chat/completions", {"messages": messages, **fields})
                except RequestError as error:
                    return error

        return await asyncio.gather(*map(one, conversations))

    async def _answer(self, url: str, body: Json) -> Json:
        from callgate_router.endpoints import answer

        try:
            raw = msgspec.json.encode(body, enc_hook=_plain)
        except (TypeError, UnicodeError, RecursionError) as error:
            raise RequestError(f"The request cannot be written as JSON: {error}") from None
        return msgspec.json.decode(await answer(self._offline.router, url, raw), type=Json)


def _plain(value: object) -> object:
    """Such as a message that the `openai` SDK returned, or a string out of a NumPy array."""
    from pydantic import BaseModel

    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True)
    if isinstance(value, str):
        return str(value)
    raise TypeError(f"it has a value of type {type(value).__name__}")
