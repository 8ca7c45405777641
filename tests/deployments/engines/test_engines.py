"""The contract that every engine keeps, and what real engines do with each sampling parameter."""

import asyncio
import math
import uuid

import pytest
from msgspec.structs import replace

from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.engines.selection import choose_engine, engine_class
from callgate_router.config.loading import parse_config
from callgate_router.core.engine import Admitted, Finished, Generation, Sampling, Started, Tokens
from callgate_router.core.ids import pack_ids
from callgate_router.core.request import Conversation, Turn
from callgate_router.models.model import Model
from tests.support.models import GRANITE, SMALL
from tests.support.samples import write_script
from tests.support.servers import needs_vllm

REAL = [
    pytest.param("transformers", marks=pytest.mark.slow),
    pytest.param("vllm", marks=[pytest.mark.slow, needs_vllm]),
]
every_engine = pytest.mark.parametrize("name", ["replay", *REAL])
real_engines = pytest.mark.parametrize("name", REAL)


class LoadedEngine:
    """An engine behind its queue, with its model and an event loop in which to run it."""

    def __init__(self, keys):
        config = choose_engine(parse_config({"models": [keys]}).models[0], has_gpus=False)
        self.model = Model(config)
        self.runner = asyncio.Runner()
        self.local = self.runner.run(self._load(config))
        self.engine = QueuedEngine(self.local, config)

    async def _load(self, config):
        return engine_class(config)(self.model.checkpoint)

    def generation(
        self, question="What is the capital of France? Answer in one sentence.", **sampling
    ):
        prompt = self.model.encode(Conversation([Turn("user", question)]))
        sampling = {
            "temperature": 0,
            "max_tokens": 40,
            "stop_token_ids": self.model.checkpoint.end_tokens,
        } | sampling
        return Generation(uuid.uuid4().hex, prompt, Sampling(**sampling))

    async def collect(self, generation):
        outputs = []
        await self.engine.generate(generation, outputs.append)
        return outputs

    def outputs(self, **sampling):
        return self.runner.run(self.collect(self.generation(**sampling)))

    def tokens(self, **sampling):
        return tokens_of(self.outputs(**sampling))


def tokens_of(outputs):
    return [token for output in with_tokens(outputs) for token in output.ids]


def with_tokens(outputs):
    return [output for output in outputs if isinstance(output, Tokens | Finished)]


@pytest.fixture(scope="module")
def load_engine(tmp_path_factory):
    script = write_script(
        tmp_path_factory.mktemp("replay") / "script.jsonl", {"": "The capital of France is Paris."}
    )
    own = {"replay": {"replay": script, "replay_step_ms": 1}}
    shared = {
        "model": GRANITE,
        "max_running_requests": 2,
        "engine_args": {"max_model_len": 2048, "enforce_eager": True},
    }
    made = {}

    def load(name):
        if name not in made:
            made[name] = LoadedEngine(shared | {"engine": name} | own.get(name, {}))
        return made[name]

    yield load
    for loaded in made.values():
        loaded.local.close()
        loaded.runner.close()


@pytest.fixture
def loaded(load_engine, name):
    return load_engine(name)


@every_engine
def test_admission_comes_first_and_the_stop_token_last(loaded, name):
    outputs = loaded.outputs()
    *steps, last = with_tokens(outputs)
    assert outputs[:2] == [Admitted(), Started("local", block_tokens=128 if name == "vllm" else 0)]
    assert {type(step) for step in steps} == {Tokens}
    assert (last.reason, last.ids[-1]) == ("stop", loaded.model.checkpoint.end_tokens[0])
    assert outputs[-1] is last
    assert loaded.model.tokenizer.decode(tokens_of(steps)).startswith(
        "The capital of France is Paris"
    )


@every_engine
def test_an_engine_knows_its_context_slots_and_cache(loaded, name):
    info = loaded.local.info
    assert (info.context_length, info.slots) == (2048, 2)
    assert (info.cache_tokens >= 2048) == (name == "vllm")


@every_engine
def test_max_tokens_ends_with_length(loaded):
    outputs = loaded.outputs(max_tokens=3)
    assert (len(tokens_of(outputs)), outputs[-1].reason) == (3, "length")


@pytest.mark.parametrize(
    "name",
    [
        "replay",
        REAL[0],
        pytest.param("vllm", marks=[pytest.mark.slow, pytest.mark.thorough, needs_vllm]),
    ],
)
def test_the_context_ends_a_generation_without_a_limit(loaded):
    generation = Generation("full", pack_ids([100] * 2045), Sampling(ignore_eos=True))
    outputs = loaded.runner.run(loaded.collect(generation))
    assert (len(tokens_of(outputs)), outputs[-1].reason) == (3, "length")


@every_engine
def test_any_token_can_be_a_stop_token(loaded):
    [france] = loaded.model.tokenizer.encode(" France")
    assert (
        loaded.model.tokenizer.decode(loaded.tokens(stop_token_ids=(france,)))
        == "The capital of France"
    )


@every_engine
def test_min_tokens_and_ignore_eos_go_past_the_natural_end(loaded):
    longer = len(loaded.tokens()) + 3
    assert len(loaded.tokens(min_tokens=longer, max_tokens=longer)) == longer
    assert len(loaded.tokens(ignore_eos=True, stop_token_ids=(), max_tokens=longer)) == longer


@every_engine
def test_more_generations_than_slots_each_get_their_own_tokens(loaded):
    async def together():
        return await asyncio.gather(
            *(loaded.collect(loaded.generation(max_tokens=count)) for count in (4, 2, 3))
        )

    texts = [
        loaded.model.tokenizer.decode(tokens_of(outputs))
        for outputs in loaded.runner.run(together())
    ]
    assert texts == ["The capital of France", "The capital", "The capital of"]


@every_engine
def test_cancelling_aborts(loaded):
    async def abort():
        outputs = asyncio.Queue()
        endless = loaded.generation(ignore_eos=True, stop_token_ids=(), max_tokens=1900)
        task = asyncio.create_task(loaded.engine.generate(endless, outputs.put_nowait))
        for _ in range(5):
            await outputs.get()
        assert (loaded.local.kv_cache_usage > 0) == (loaded.model.config.engine == "vllm")
        task.cancel()
        await asyncio.wait([task])
        count = outputs.qsize()
        await loaded.collect(loaded.generation(max_tokens=3))
        assert task.cancelled()
        assert outputs.qsize() == count
        if loaded.model.config.engine == "vllm":
            assert not loaded.local._llm.output_processor.has_unfinished_requests()

    loaded.runner.run(abort())


@real_engines
def test_a_seed_repeats_a_sample(loaded):
    first, again, other = (
        loaded.tokens(temperature=2, max_tokens=8, seed=seed) for seed in (1, 1, 2)
    )
    assert first == again != other


@real_engines
@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0.0001}, {"min_p": 1.0}])
def test_the_narrowest_choice_is_greedy(loaded, narrow):
    assert loaded.tokens(temperature=2, max_tokens=4, seed=1, **narrow) == loaded.tokens(
        max_tokens=4
    )


@real_engines
def test_logit_bias_forces_a_token(loaded):
    assert loaded.tokens(logit_bias={1000: 100}, max_tokens=3) == [1000] * 3


@real_engines
@pytest.mark.parametrize(
    "penalty", [{"repetition_penalty": 5}, {"frequency_penalty": 2}, {"presence_penalty": -2}]
)
def test_a_penalty_changes_a_repetitive_reply(loaded, penalty):
    request = {"question": "Write a list of colours, with commas.", "max_tokens": 30}
    request["min_tokens"] = 30  # A short reply may repeat no token.
    assert loaded.tokens(**request, **penalty) != loaded.tokens(**request)


@real_engines
@pytest.mark.parametrize("count", [0, 3])
def test_logprobs_rank_the_alternatives(loaded, count):
    outputs = loaded.outputs(logprobs=count, max_tokens=3)
    scores = [score for output in with_tokens(outputs) for score in output.logprobs]
    assert [len(score.alternatives) for score in scores] == [count] * 3
    for token, score in zip(tokens_of(outputs), scores, strict=True):
        values = [value for _, value in score.alternatives]
        assert score.alternatives[:1] == [(token, score.value)][:count]
        assert values == sorted(values, reverse=True)
        assert 0.2 < math.exp(score.value) <= 1


def test_a_resumed_generation_is_never_turned_away_and_goes_first(tmp_path):
    keys = {
        "model": SMALL,
        "engine": "replay",
        "replay": write_script(tmp_path / "script", {"": "word " * 99}),
    }
    loaded = LoadedEngine(
        keys | {"max_running_requests": 1, "max_waiting_requests": 1, "replay_step_ms": 1}
    )
    started = []

    async def run(name, resumed):
        generation = replace(loaded.generation(max_tokens=3), resumed=resumed)
        await loaded.engine.generate(
            generation, lambda output: type(output) is Started and started.append(name)
        )

    async def run_all():
        runs = map(run, ["running", "waiting", "refused", "resumed"], [0, 0, 0, 1])
        await asyncio.gather(*runs, return_exceptions=True)

    with loaded.runner:
        loaded.runner.run(run_all())
    assert started == ["running", "resumed", "waiting"]
