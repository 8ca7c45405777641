"""Writes what surrounds the choices of an OpenAI reply: its id, usage and stream framing.

Chat Completions and Completions differ only inside a choice, so they share all of this.
"""

import os
import time
from typing import ClassVar

from msgspec.json import encode

from callgate_router.apis.openai.errors import error_body
from callgate_router.apis.openai.shared_fields import SharedFields
from callgate_router.apis.serializer import KEEP_ALIVE_COMMENT, Json
from callgate_router.core.errors import RequestError
from callgate_router.core.events import FINISH_REASONS, Finish, Usage

_END_OF_STREAM = b"data: [DONE]\n\n"


class EnvelopeSerializer:
    """The base class of the `ReplySerializer`s of Chat Completions and Completions.

    A subclass sets the class variables, and writes the choices in `full_body`, `stream_start` and
    `stream_events`.
    """

    __slots__ = (
        "_chunk_prefix", "_chunk_suffix", "_envelope", "_include_usage", "_spells_ids",
        "_with_token_ids", "id", "streaming",
    )  # fmt: skip

    id_prefix: ClassVar[str]
    body_object: ClassVar[str]  # The `object` field of a reply that is not streamed.
    chunk_object: ClassVar[str]  # The `object` field of a stream's chunks.

    def __init__(self, body: SharedFields, model: str) -> None:
        self.streaming = bool(body.stream)
        self.id = f"{self.id_prefix}-{os.urandom(16).hex()}"
        self._include_usage = body.include_usage
        self._with_token_ids = bool(body.return_token_ids)
        self._spells_ids = bool(body.return_tokens_as_token_ids)
        self._envelope = {
            "id": self.id,
            "object": self.chunk_object if self.streaming else self.body_object,
            "created": int(time.time()),
            "model": model,
        }
        # For speed, all of a chunk but its choice is encoded once, here.
        open_envelope = encode(self._envelope).removesuffix(b"}")
        self._chunk_prefix = b"data: " + open_envelope + b',"choices":['
        self._chunk_suffix = b'],"usage":null}\n\n' if self._include_usage else b"]}\n\n"

    def refusal_stream(self, error: RequestError) -> bytes:
        return b""

    def keep_alive(self) -> bytes:
        return KEEP_ALIVE_COMMENT

    def stream_end(self, usage: Usage) -> bytes:
        if not self._include_usage:
            return _END_OF_STREAM
        return _data_event(self._encode_body([], usage)) + _END_OF_STREAM

    def stream_error(self, error: RequestError) -> bytes:
        return _data_event(error_body(error)) + _END_OF_STREAM

    def _encode_chunk(self, choice: Json) -> bytes:
        """Return the server-sent event of a chunk that has this one choice."""
        return self._chunk_prefix + encode(choice) + self._chunk_suffix

    def _encode_chunk_with(self, choice: Json, fields: Json) -> bytes:
        """The same, for a chunk that has more fields beside its choice."""
        usage = {"usage": None} if self._include_usage else {}
        return _data_event(encode(self._envelope | {"choices": [choice]} | usage | fields))

    def _encode_body(self, choices: list[Json], usage: Usage, **fields: object) -> bytes:
        return encode(self._envelope | {"choices": choices, "usage": _usage_fields(usage)} | fields)


def finish_fields(finish: Finish) -> Json:
    """Return the fields that say why a choice ended. `stop_reason` is vLLM's addition."""
    return {"finish_reason": FINISH_REASONS[finish.reason], "stop_reason": finish.stop_string}


def _data_event(data: bytes) -> bytes:
    return b"data: " + data + b"\n\n"


def _usage_fields(usage: Usage) -> Json:
    fields: Json = {}
    if usage.reasoning_tokens:
        fields["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return fields | {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
