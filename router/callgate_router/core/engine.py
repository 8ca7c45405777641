"""The interface between the router and an engine: token ids go in, and token ids come out.

The structs here and in `images.py` travel between processes as they are. A change to their fields
or tags is a change to the protocol in `callgate_deployments.channel`.
"""

import os
from collections.abc import Callable
from typing import Literal, Protocol

from msgspec import Struct

from callgate_router.core.ids import Ids
from callgate_router.core.images import ImageQuery, ImageTokens, PlacedImage

Prefix = bytes
"""A hash of a prompt's beginning. See `routing.prefixes`."""


class Grammar(Struct, frozen=True):
    """What the engine must hold a generation to. It has passed `Engine.try_grammar`."""

    tag: str  # An xgrammar structural tag, in JSON.
    mask_s: float = 0  # The CPU time that it adds to each of the engine's steps.


class GrammarVerdict(Struct, frozen=True, array_like=True, tag="grammar_verdict"):
    """What an engine found when it tried a grammar."""

    problem: str | None = None  # Why it cannot be used, or None if it can.
    mask_s: float = 0  # The mean time to find which tokens may come next.
    trial_s: float = 0  # The time that the trial took.


class Sampling(Struct, frozen=True, omit_defaults=True):
    """How an engine chooses tokens, and when it stops. The fields mean what they mean to vLLM."""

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
    prompt_logprobs: int | None = None  # The same for the prompt, which is then read whole.
    allowed_token_ids: tuple[int, ...] = ()  # If there are any, only these may be chosen.
    bad_words: tuple[tuple[int, ...], ...] = ()  # Runs of ids whose last one may not be chosen.
    stop_token_ids: tuple[int, ...] = ()  # With the model's end tokens, unless `ignore_eos`.
    ignore_eos: bool = False
    grammar: Grammar | None = None


class Pooling(Struct, frozen=True, omit_defaults=True):
    """How an engine that embeds or scores turns a prompt into a vector."""

    dimensions: int | None = None
    use_activation: bool = True  # Whether to normalise an embedding, or squash a score.
    document_start: int | None = None  # Where the tokens of type 1 begin, if the model has types.


class Adapter(Struct, frozen=True):
    """A LoRA adapter. A replica loads it when a generation first names it."""

    name: str
    source: str  # A folder, or a name on the hub.
    revision: str | None  # A commit on the hub, or a fingerprint of the folder's files.


class Generation(Struct, frozen=True, omit_defaults=True):
    """One sequence for an engine to generate, or with `pooling` only to read."""

    id: str
    prompt: Ids
    sampling: Sampling
    cache_salt: str | None = None
    tenant: str = ""
    weight: float = 1  # The tenant's weight in the fair queue.
    affinity: bytes = b""  # Generations with the same value share a prefix, and so a replica.
    # How many of the prompt's last tokens an earlier attempt generated. A grammar begins with them.
    resumed: int = 0
    pooling: Pooling | None = None
    images: tuple[PlacedImage, ...] = ()
    # What the chat template writes for an image. It is empty for a tokenizer that writes all of an
    # image's tokens itself, as Mistral's does.
    image_placeholder: tuple[int, ...] = ()
    adapter: Adapter | None = None
    priority: int = 0  # Among its tenant's waiting generations, the lowest starts first.
    # Whether it is a batch's. If so, it has a slot only while no other generation wants one.
    in_background: bool = False
    prefixes: tuple[Prefix, ...] = ()
    session: bytes = b""  # A hash of the client's own id for its session, if it gave one.
    # If the replica has more queued, the router chose it on old news, and it raises `Declined`.
    max_queued_tokens: int | None = None
    max_hold_s: float = 0  # How long it may wait for room in the cache, if it is a new session.
    transfer: bytes = b""  # From `Prefilled`, if another replica has read the prompt.

    @property
    def resumed_tokens(self) -> list[int]:
        return self.prompt[len(self.prompt) - self.resumed :].tolist()


class Logprob(Struct, frozen=True, array_like=True):
    """The log probability of one generated token."""

    value: float
    alternatives: list[tuple[int, float]]  # Token ids with their values, the likeliest first.


class Admitted(Struct, frozen=True, array_like=True, tag="admitted"):
    """The engine has found no fault with the generation, and has put it in its queue."""


class Started(Struct, frozen=True, array_like=True, tag="started"):
    """The generation has left the queue, and the engine is reading its prompt."""

    replica: str
    block_tokens: int = 1  # The size of the blocks in which the engine caches prompts, or else 0.


class CacheHit(Struct, frozen=True, array_like=True, tag="cache_hit"):
    """The engine found the beginning of the prompt in its cache."""

    tokens: int


class PromptScores(Struct, frozen=True, array_like=True, tag="prompt_scores"):
    """The answer to `prompt_logprobs`, as packed arrays with a row for each token but the first.

    A row has the prompt's own token, and then the likeliest ones in its place.
    """

    width: int
    ids: bytes  # Little-endian int32.
    logprobs: bytes  # Little-endian float32.
    ranks: bytes  # Little-endian int32, only for the prompt's own token. The likeliest has 1.


class Tokens(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False, tag="tokens"):
    """The tokens that one step added. More will follow."""

    ids: list[int]
    logprobs: list[Logprob] | None = None


class Finished(Struct, frozen=True, array_like=True, omit_defaults=True, tag="finished"):
    """The last tokens, and why there are no more. After "stop", the last id is the stop token."""

    reason: Literal["stop", "length"]
    ids: list[int]
    logprobs: list[Logprob] | None = None


class Pooled(Struct, frozen=True, array_like=True, tag="pooled"):
    """The result of a generation with `pooling`, and its end. A score is a vector of one value."""

    vector: bytes  # Little-endian float32.


class Prefilled(Struct, frozen=True, array_like=True, tag="prefilled"):
    """The end of a generation on a replica that only reads prompts. It never reaches a reply."""

    transfer: bytes  # Where another replica can fetch the prompt's blocks, in the engine's terms.


Output = CacheHit | PromptScores | Tokens | Finished | Pooled | Prefilled
"""What a model gives for a generation that is running."""

Update = Admitted | Started | Output
Emit = Callable[[Update], None]


class Engine(Protocol):
    """A model's weights, in this process or behind any number of replicas."""

    @property
    def context_length(self) -> int | None:
        """The most tokens that it takes, which may be fewer than the model's files say.

        It is None until a replica has reported it.
        """

    @property
    def replica_count(self) -> int:
        """How many replicas take generations."""

    async def generate(self, generation: Generation, emit: Emit) -> None:
        """Run a generation to its end, or raise `RequestError`. Cancelling aborts it.

        It emits `Admitted`, `Started`, perhaps `CacheHit` or `PromptScores`, any number of
        `Tokens`, and `Finished`. With `pooling`, `Pooled` takes the place of the last two. A fault
        of the request is raised before anything is emitted.
        """

    async def try_grammar(self, tenant: str, tag: str) -> GrammarVerdict:
        """Find out whether a structural tag is safe to use, without any risk to the engine."""

    async def read_image(self, query: ImageQuery) -> ImageTokens:
        """Decode an image and count its tokens, or raise `RequestError`."""


def new_order_id() -> str:
    """Return an id for a generation, or for anything else that an engine is asked to do."""
    return os.urandom(12).hex()
