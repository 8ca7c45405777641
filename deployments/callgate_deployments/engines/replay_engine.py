"""An engine that plays scripted text as real token ids, for tests and benchmarks."""

import asyncio
from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import chain, cycle, islice
from operator import eq

import msgspec
from msgspec.structs import replace
from PIL.Image import Image as Picture
from prometheus_client import Metric

from callgate_deployments.engines.arguments import check_names
from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.interface import EmitOutput, info_from_checkpoint
from callgate_deployments.engines.replay_prefill import BLOCK_TOKENS, ReplayPrefill
from callgate_parsers.core.comparison import common_prefix_length
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import (
    Adapter,
    CacheHit,
    Finished,
    Generation,
    Output,
    Prefilled,
    Tokens,
)
from callgate_router.core.errors import ConfigError, RequestError, unsupported
from callgate_router.core.images import ImageQuery
from callgate_router.models.checkpoint import Checkpoint

MATCH_WINDOW = 200  # An entry's `match` is looked for in this many of the prompt's last tokens.
_FIELDS_THAT_NEED_LOGITS = (
    "logprobs", "prompt_logprobs", "logit_bias", "allowed_token_ids", "bad_words",
)  # fmt: skip


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    """One line of a script: `text` is the reply to a prompt that has `match` near its end."""

    match: str
    text: str


def read_script(config: ModelConfig) -> list[Entry]:
    file = config.replay
    assert file, "the schema asks for one"
    entries = []
    # Not `splitlines`, which also cuts at separators that JSON strings may hold.
    for number, line in enumerate(file.text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            entries.append(msgspec.json.decode(line, type=Entry))
        except msgspec.DecodeError as error:
            raise ConfigError(f"{file.name}, line {number}: {error}") from None
    if not entries:
        raise ConfigError(f"the replay file {file.name} has no entries")
    return entries


@cache
def _one_token(token: int) -> Tokens:
    return Tokens([token])


class ReplayEngine:
    """A `LocalEngine` with no weights, which ignores grammars, adapters and what an image shows.

    One clock advances every generation by a token at each step, as a batching engine would.
    """

    loaded_adapters: frozenset[Adapter] = frozenset()

    def __init__(self, checkpoint: Checkpoint, is_prefiller: bool = False) -> None:
        if checkpoint.task != "generate":
            raise ConfigError("the replay engine plays only text, and cannot embed or score")
        config = checkpoint.config
        self.info = replace(
            info_from_checkpoint(checkpoint),
            cache_tokens=config.replay_cache_tokens,
            block_tokens=BLOCK_TOKENS,
        )
        self.held = HeldPrefixes()
        self.cache_capacity = max(config.replay_cache_tokens, config.replay_host_cache_tokens)
        self.kv_cache_usage = 0.0
        self._is_prefiller = is_prefiller
        self._prefill = ReplayPrefill(config, self.held)
        self._checkpoint = checkpoint
        self._script = [
            (entry.match, checkpoint.tokenizer.encode_marked(entry.text))
            for entry in read_script(config)
        ]
        # What each running generation has yet to play, by the future that is done at its end.
        self._playing: dict[asyncio.Future[None], tuple[deque[Output], EmitOutput]] = {}
        self._next_step: asyncio.TimerHandle | None = None

    @staticmethod
    def check_config(config: ModelConfig) -> None:
        check_names(
            config, ["dtype", "seed", "enable_lora", "max_lora_rank", "mm_processor_kwargs"]
        )
        if config.host_cache_gb:
            raise ConfigError("host_cache_gb is for vLLM: give replay_host_cache_tokens")
        read_script(config)

    async def check(self, generation: Generation) -> None:
        for field in _FIELDS_THAT_NEED_LOGITS:
            if getattr(generation.sampling, field) not in (None, (), {}):
                raise unsupported(field, "the replay engine")
        self._scripted_tokens(generation)

    async def generate(self, generation: Generation, emit: EmitOutput) -> None:
        cached_tokens = await self._prefill.read(generation)
        if cached_tokens:
            emit(CacheHit(cached_tokens))
        if self._is_prefiller:
            emit(Prefilled(transfer=b"%d" % cached_tokens))
            return
        loop = asyncio.get_running_loop()
        finished = loop.create_future()
        reply, last_output = self._reply(generation)
        to_play = deque[Output]([*map(_one_token, reply[:-1]), last_output])
        self._playing[finished] = (to_play, emit)
        if not self._next_step:
            self._next_step = loop.call_later(0, self._step, loop.time())
        try:
            await finished
        finally:
            del self._playing[finished]
            played = reply[: len(reply) - max(1, len(to_play))]
            self._prefill.keep(generation, played)  # No step has read the last token.

    async def expand_image(self, query: ImageQuery, picture: Picture) -> list[int]:
        return list(query.placeholder)

    async def check_health(self) -> None:
        """There is nothing that could die apart from this process."""

    def metrics(self, waiting: int) -> list[Metric]:
        return []

    def close(self) -> None:
        if self._next_step:
            self._next_step.cancel()

    def _scripted_tokens(self, generation: Generation) -> list[int]:
        """The reply of the first entry that matches the prompt, with an end token."""
        prompt_end = len(generation.prompt) - generation.resumed
        window = generation.prompt[max(0, prompt_end - MATCH_WINDOW) : prompt_end]
        tail = self._checkpoint.tokenizer.pieces.spell(window)
        for match, tokens in self._script:
            if match in tail:
                return [*tokens, *self._checkpoint.end_tokens[:1]]
        raise RequestError(
            f"No entry of the replay file matches the prompt's last {MATCH_WINDOW} tokens."
        )

    def _tokens_to_come(self, generation: Generation) -> Iterator[int]:
        """If the router has ended the reasoning early, the text goes on after that marker."""
        script, resumed = self._scripted_tokens(generation), generation.resumed_tokens
        if all(map(eq, resumed, script)):
            return islice(cycle(script), len(resumed), None)
        tokenizer = self._checkpoint.tokenizer
        text, said = tokenizer.decode(script), tokenizer.decode(resumed)
        same = common_prefix_length(text, said)
        marker = said[same:]
        rest = text[max(same, text.find(marker, same) + len(marker)) :]
        return chain(tokenizer.encode_marked(rest), cycle(script))

    def _reply(self, generation: Generation) -> tuple[list[int], Finished]:
        """All its tokens, and the output of the last.

        The text starts over if its end token may not stop it.
        """
        sampling = generation.sampling
        limit = sampling.max_tokens or self.info.context_length - len(generation.prompt)
        reply = []
        for token in islice(self._tokens_to_come(generation), limit):
            reply.append(token)
            if token in sampling.stop_token_ids and len(reply) > sampling.min_tokens:
                return reply, Finished("stop", [token])
        return reply, Finished("length", reply[-1:])

    def _step(self, due: float) -> None:
        for finished, (outputs, emit) in self._playing.items():
            if not finished.done():
                output = outputs.popleft()
                emit(output)
                if type(output) is Finished:
                    finished.set_result(None)
        loop = asyncio.get_running_loop()
        due = max(due + self._checkpoint.config.replay_step_ms / 1000, loop.time())
        self._next_step = loop.call_at(due, self._step, due) if self._playing else None
