"""All that the router knows about engines: token ids go in, and token ids come out."""

import re
from collections.abc import Callable
from typing import Literal, Protocol

from msgspec import Struct

from callgate_router.errors import RequestError
from callgate_router.ids import Ids


class Grammar(Struct, frozen=True):
    tag: str  # An xgrammar structural tag, in JSON.
    param: str  # The field to blame if it does not compile.

    def refusal(self, cause: object) -> RequestError:
        reason = re.sub(r"^\[[\d:]+\] \S+: ", "", str(cause)).strip()  # xgrammar begins with a place in its source.
        return RequestError(f"`{self.param}` cannot be enforced: {reason[:300]}", self.param, code="invalid_schema")


class Sampling(Struct, frozen=True, omit_defaults=True):
    max_tokens: int | None = None  # None: up to the end of the context.
    min_tokens: int = 0
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    seed: int | None = None
    logit_bias: dict[int, float] | None = None
    logprobs: int | None = None  # How many alternatives to report beside each token.
    stop_token_ids: tuple[int, ...] = ()  # Includes the model's end-of-turn tokens, unless `ignore_eos`.
    ignore_eos: bool = False
    grammar: Grammar | None = None


class Generation(Struct, frozen=True):
    """One sequence to generate."""

    id: str
    prompt: Ids
    sampling: Sampling
    cache_salt: str | None = None
    tenant: str = ""
    weight: float = 1
    affinity: bytes = b""  # Generations with the same one have a prefix in common, and should meet on one replica.
    resumed: int = 0  # How many of the prompt's last tokens are output of an earlier attempt.


class Logprob(Struct, frozen=True, array_like=True):
    value: float
    alternatives: list[tuple[int, float]]  # Token ids, the likeliest first.


class Output(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What one step added to a generation. After "stop", the last token is the one that stopped it."""

    tokens: list[int]
    finish: Literal["stop", "length"] | None = None
    cached_tokens: int = 0
    logprobs: list[Logprob] | None = None
    started_on: str | None = None  # The replica, in the one output that says that the wait in the queue is over.


ADMITTED = Output([])
Emit = Callable[[Output], None]


class Engine(Protocol):
    async def generate(self, generation: Generation, emit: Emit) -> None:
        """Emit `ADMITTED`, an output with `started_on`, and outputs up to a `finish`, or raise `RequestError`.

        A fault of the request is raised before anything is emitted. Cancelling aborts the generation.
        """

    async def ready(self) -> None:
        """Return once requests can be served."""


def check_context(prompt_tokens: int, max_tokens: int | None, context_length: int, param: str) -> None:
    """Agents look for this wording and code, and then shorten their history."""
    if prompt_tokens + (max_tokens or 1) <= context_length:
        return
    wanted = f"and you requested {max_tokens} more for the completion" if max_tokens else "which leaves no room"
    error = RequestError(
        f"This model's maximum context length is {context_length} tokens. "
        f"However, your prompt has {prompt_tokens} tokens, {wanted}. Please shorten the prompt or the completion.",
        param,
        code="context_length_exceeded",
    )
    error.overflow = (prompt_tokens, context_length)
    raise error
