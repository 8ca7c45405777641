"""The body and the reply of `/v1/embeddings`."""

import base64
import os
import time
from array import array
from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta, Raw
from msgspec.json import encode

from callgate_router.apis.body import convert, missing_parameter
from callgate_router.apis.pooling.fields import MAX_INPUTS, PoolingFields, vectors_of
from callgate_router.core.errors import too_large, unsupported
from callgate_router.core.events import ReplyEvent, Usage
from callgate_router.core.request import Prompt, RawPrompt, Request


class EmbeddingsBody(PoolingFields, kw_only=True):
    """The body of `/v1/embeddings`. `input` is a text, token ids, or a list of either."""

    input: str | Annotated[list[str | int | list[int]], Meta(min_length=1)] | None = None
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    add_special_tokens: bool | None = None
    # These say how vLLM packs base64. Only their defaults are supported.
    embed_dtype: Literal["float32"] | None = None
    endianness: Literal["native", "little"] | None = None

    def to_request(self) -> Request:
        add_special_tokens = self.add_special_tokens is not False
        prompts: list[Prompt] = [RawPrompt(each, add_special_tokens) for each in self._inputs()]
        return self._build_request(prompts, task="embed", param="input", dimensions=self.dimensions)

    def _inputs(self) -> list[str] | list[list[int]]:
        if self.input is None:
            raise unsupported("messages") if self.messages else missing_parameter("input")
        if isinstance(self.input, str):
            return [self.input]
        if isinstance(self.input[0], int):
            return [convert(self.input, list[int], "input")]
        if len(self.input) > MAX_INPUTS:
            raise too_large(f"`input` has more than {MAX_INPUTS} items.", "input")
        if isinstance(self.input[0], str):
            return convert(self.input, list[str], "input")
        return convert(self.input, list[list[int]], "input")


@dataclass(frozen=True)
class EmbeddingsSerializer:
    """The `WholeSerializer` of `/v1/embeddings`."""

    body: EmbeddingsBody
    model: str
    id: str = field(default_factory=lambda: f"embd-{os.urandom(16).hex()}")
    streaming = False

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        data = [
            {"object": "embedding", "index": index, "embedding": self._encode_vector(vector)}
            for index, vector in enumerate(vectors_of(choices))
        ]
        tokens = usage.prompt_tokens
        reply = {
            "id": self.id,
            "object": "list",
            "created": int(time.time()),
            "model": self.model,
            "data": data,
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }
        return encode(reply)

    def _encode_vector(self, vector: "array[float]") -> Raw:
        """Each is encoded by itself, so that other threads can run between two."""
        if self.body.encoding_format == "base64":
            return Raw(b'"%b"' % base64.b64encode(vector))
        return Raw(encode(vector.tolist()))
