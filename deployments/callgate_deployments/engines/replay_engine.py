"""An engine that plays scripted text as real token ids, for tests and benchmarks."""

import asyncio
from collections.abc import Iterator
from itertools import cycle, islice

import msgspec

from callgate_deployments.engines.arguments import check_names
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Emit, Generation, Output
from callgate_router.errors import ConfigError, RequestError, unsupported

MATCH_WINDOW = 200


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    match: str
    text: str


def read_script(config: ModelConfig) -> list[Entry]:
    file = config.replay
    assert file, "the schema asks for one"
    entries = []
    # Not `splitlines`, which also cuts at separators that JSON strings may hold.
    for number, line in enumerate(file.text.split("\n"), 1):
        try:
            entries += [msgspec.json.decode(line, type=Entry)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise ConfigError(f"{file.name}, line {number}: {error}") from None
    if not entries:
        raise ConfigError(f"the replay file {file.name} has no entries")
    return entries


class ReplayEngine:
    """One clock advances every generation by a token, as a batching engine would. No grammar changes the script."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.kv_cache_usage = 0.0
        self._checkpoint = checkpoint
        encode = checkpoint.tokenizer.encode_marked
        self._script = [(entry.match, encode(entry.text)) for entry in read_script(checkpoint.config)]
        self._playing: dict[asyncio.Future[None], tuple[Iterator[Output], Emit]] = {}
        self._clock: asyncio.TimerHandle | None = None

    @staticmethod
    def check_config(config: ModelConfig) -> None:
        check_names(config, ["dtype", "seed"])
        read_script(config)

    async def check(self, generation: Generation) -> None:
        if generation.sampling.logprobs is not None:
            raise unsupported("logprobs", "the replay engine")
        if generation.sampling.logit_bias:
            raise unsupported("logit_bias", "the replay engine")
        self._tokens(generation)

    async def generate(self, generation: Generation, emit: Emit) -> None:
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        self._playing[done] = (self._outputs(generation), emit)
        self._clock = self._clock or loop.call_later(0, self._step, loop.time())
        try:
            await done
        finally:
            del self._playing[done]

    async def check_health(self) -> None:
        """There is nothing that could die apart from this process."""

    def close(self) -> None:
        if self._clock:
            self._clock.cancel()

    def _tokens(self, generation: Generation) -> list[int]:
        pieces = self._checkpoint.tokenizer.pieces
        end = len(generation.prompt) - generation.resumed
        window = generation.prompt[max(0, end - MATCH_WINDOW) : end]
        tail = b"".join([pieces[token] for token in window]).decode(errors="replace")
        for match, tokens in self._script:
            if match in tail:
                return [*tokens, *self._checkpoint.end_tokens[:1]]
        raise RequestError(f"No entry of the replay file matches the prompt's last {MATCH_WINDOW} tokens.")

    def _outputs(self, generation: Generation) -> Iterator[Output]:
        """The script starts over if its end is not allowed to stop it."""
        sampling = generation.sampling
        limit = sampling.max_tokens or self._checkpoint.context_length - len(generation.prompt)
        for count, token in enumerate(islice(cycle(self._tokens(generation)), generation.resumed, None), 1):
            if token in sampling.stop_token_ids and count > sampling.min_tokens:
                yield Output([token], "stop")
            else:
                yield Output([token], "length" if count == limit else None)

    def _step(self, due: float) -> None:
        for done, (outputs, emit) in self._playing.items():
            if not done.done():
                emit(output := next(outputs))
                if output.finish:
                    done.set_result(None)
        loop = asyncio.get_running_loop()
        due = max(due + self._checkpoint.config.replay_step_ms / 1000, loop.time())
        self._clock = loop.call_at(due, self._step, due) if self._playing else None
