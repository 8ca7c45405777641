"""What surrounds the choices of an OpenAI reply: ids, usage, errors and server-sent events."""

import os
import time
from typing import ClassVar

from msgspec.json import encode

from callgate_router.apis.openai.options import Options
from callgate_router.apis.wire import Json
from callgate_router.errors import RequestError
from callgate_router.events import Finish, Usage

_FINISH_REASONS = {"end": "stop", "stop_string": "stop", "length": "length", "calls": "tool_calls"}
_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


def error_body(error: RequestError) -> bytes:
    kind = "server_error" if error.status >= 500 else _ERROR_TYPES.get(error.status, "invalid_request_error")
    return encode({"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}})


def finish_fields(finish: Finish) -> Json:
    return {"finish_reason": _FINISH_REASONS[finish.reason], "stop_reason": finish.stop_string}


def _usage(usage: Usage) -> Json:
    reasoning = {"completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens}}
    return (reasoning if usage.reasoning_tokens else {}) | {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }


class Envelope:
    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    def __init__(self, options: Options, model: str) -> None:
        self.streaming = bool(options.stream)
        self._include_usage = options.include_usage
        self._head = {
            "id": f"{self.id_prefix}-{os.urandom(16).hex()}",
            "object": self.chunk_object if self.streaming else self.whole_object,
            "created": int(time.time()),
            "model": model,
        }
        # All of a chunk but its choice is written once.
        self._before = b"data: " + encode(self._head)[:-1] + b',"choices":['
        self._after = b'],"usage":null}\n\n' if self._include_usage else b"]}\n\n"

    def chunk(self, choice: Json) -> bytes:
        return self._before + encode(choice) + self._after

    def body(self, choices: list[Json], usage: Usage) -> bytes:
        return encode(self._head | {"choices": choices, "usage": _usage(usage)})

    def refusal(self, error: RequestError) -> bytes:
        return b""

    def silence(self) -> bytes:
        return b": waiting\n\n"

    def closing(self, usage: Usage) -> bytes:
        last = b"data: " + self.body([], usage) + b"\n\n" if self._include_usage else b""
        return last + b"data: [DONE]\n\n"

    def failure(self, error: RequestError) -> bytes:
        return b"data: " + error_body(error) + b"\n\ndata: [DONE]\n\n"
