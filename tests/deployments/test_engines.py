"""The contract that every engine keeps, and what those with a real model do with each sampling parameter."""

import asyncio
import math
import uuid

import pytest
from msgspec.structs import replace

from callgate_deployments.engines import engine_class
from callgate_deployments.engines.choice import with_engine
from callgate_deployments.engines.queue import QueuedEngine
from callgate_router.config.loading import parse_config
from callgate_router.engine import ADMITTED, Generation, Sampling
from callgate_router.ids import pack
from callgate_router.model import Model
from callgate_router.request import Conversation, Turn
from tests.models import SMOLLM
from tests.samples import write_script
from tests.servers import needs_vllm

REAL = [
    pytest.param("transformers", marks=pytest.mark.slow),
    pytest.param("vllm", marks=[pytest.mark.slow, needs_vllm]),
]
every_engine = pytest.mark.parametrize("name", ["replay", *REAL])
real_engines = pytest.mark.parametrize("name", REAL)


class Rig:
    def __init__(self, keys):
        config = with_engine(parse_config({"models": [keys]}).models[0], has_gpus=False)
        self.model = Model(config)
        self.runner = asyncio.Runner()
        self.local = self.runner.run(self._load(config))
        self.engine = QueuedEngine(self.local, config)

    async def _load(self, config):
        return engine_class(config)(self.model.checkpoint)

    def generation(self, question="What is the capital of France? Answer in one sentence.", **sampling):
        prompt = self.model.encode(Conversation([Turn("user", question)]))
        sampling = {"temperature": 0, "max_tokens": 40, "stop_token_ids": self.model.checkpoint.end_tokens} | sampling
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
    return [token for output in outputs for token in output.tokens]


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    script = write_script(tmp_path_factory.mktemp("replay") / "script.jsonl", {"": "The capital of France is Paris."})
    own = {"replay": {"replay": script, "replay_step_ms": 1}}
    shared = {"model": SMOLLM, "max_running_requests": 2, "engine_args": {"max_model_len": 2048, "enforce_eager": True}}
    made = {}
    yield lambda name: made.get(name) or made.setdefault(name, Rig(shared | {"engine": name} | own.get(name, {})))
    for rig in made.values():
        rig.local.close()
        rig.runner.close()


@pytest.fixture
def rig(rigs, name):
    return rigs(name)


@every_engine
def test_admission_comes_first_and_the_stop_token_last(rig):
    first, started, *steps, last = rig.outputs()
    assert (first, started.started_on) == (ADMITTED, "local")
    assert [step.finish for step in steps] == [None] * len(steps)
    assert (last.finish, last.tokens[-1]) == ("stop", rig.model.checkpoint.end_tokens[0])
    assert rig.model.tokenizer.decode(tokens_of(steps)).startswith("The capital of France is Paris")


@every_engine
def test_max_tokens_ends_with_length(rig):
    outputs = rig.outputs(max_tokens=3)
    assert (len(tokens_of(outputs)), outputs[-1].finish) == (3, "length")


@every_engine
def test_the_context_ends_a_generation_without_a_limit(rig):
    generation = Generation("full", pack([100] * 2045), Sampling(ignore_eos=True))
    outputs = rig.runner.run(rig.collect(generation))
    assert (len(tokens_of(outputs)), outputs[-1].finish) == (3, "length")


@every_engine
def test_any_token_can_be_a_stop_token(rig):
    [france] = rig.model.tokenizer.encode(" France")
    assert rig.model.tokenizer.decode(rig.tokens(stop_token_ids=(france,))) == "The capital of France"


@every_engine
def test_min_tokens_and_ignore_eos_go_past_the_natural_end(rig):
    longer = len(rig.tokens()) + 3
    assert len(rig.tokens(min_tokens=longer, max_tokens=longer)) == longer
    assert len(rig.tokens(ignore_eos=True, stop_token_ids=(), max_tokens=longer)) == longer


@every_engine
def test_more_generations_than_slots_each_get_their_own_tokens(rig):
    async def together():
        return await asyncio.gather(*(rig.collect(rig.generation(max_tokens=count)) for count in (4, 2, 3)))

    texts = [rig.model.tokenizer.decode(tokens_of(outputs)) for outputs in rig.runner.run(together())]
    assert texts == ["The capital of France", "The capital", "The capital of"]


@every_engine
def test_cancelling_aborts(rig):
    async def abort():
        outputs = asyncio.Queue()
        endless = rig.generation(ignore_eos=True, stop_token_ids=(), max_tokens=1900)
        task = asyncio.create_task(rig.engine.generate(endless, outputs.put_nowait))
        for _ in range(5):
            await outputs.get()
        assert (rig.local.kv_cache_usage > 0) == (rig.model.config.engine == "vllm")
        task.cancel()
        await asyncio.wait([task])
        count = outputs.qsize()
        await rig.collect(rig.generation(max_tokens=3))
        assert task.cancelled()
        assert outputs.qsize() == count
        if rig.model.config.engine == "vllm":
            assert not rig.local._llm.output_processor.has_unfinished_requests()

    rig.runner.run(abort())


@real_engines
def test_a_seed_repeats_a_sample(rig):
    first, again, other = (rig.tokens(temperature=2, max_tokens=8, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@real_engines
@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0.0001}, {"min_p": 1.0}])
def test_the_narrowest_choice_is_greedy(rig, narrow):
    assert rig.tokens(temperature=2, max_tokens=4, seed=1, **narrow) == rig.tokens(max_tokens=4)


@real_engines
def test_logit_bias_forces_a_token(rig):
    assert rig.tokens(logit_bias={1000: 100}, max_tokens=3) == [1000] * 3


@real_engines
@pytest.mark.parametrize("penalty", [{"repetition_penalty": 5}, {"frequency_penalty": 2}, {"presence_penalty": -2}])
def test_a_penalty_changes_a_repetitive_reply(rig, penalty):
    asked = {"question": "Write a list of colours, with commas.", "max_tokens": 30}
    assert rig.tokens(**asked, **penalty) != rig.tokens(**asked)


@real_engines
@pytest.mark.parametrize("count", [0, 3])
def test_logprobs_rank_the_alternatives(rig, count):
    outputs = rig.outputs(logprobs=count, max_tokens=3)
    scores = [score for output in outputs for score in output.logprobs or ()]
    assert [len(score.alternatives) for score in scores] == [count] * 3
    for token, score in zip(tokens_of(outputs), scores, strict=True):
        values = [value for _, value in score.alternatives]
        assert score.alternatives[:1] == [(token, score.value)][:count]
        assert values == sorted(values, reverse=True)
        assert 0.2 < math.exp(score.value) <= 1


def test_a_resumed_generation_is_never_turned_away_and_goes_first(tmp_path):
    keys = {"model": SMOLLM, "engine": "replay", "replay": write_script(tmp_path / "script", {"": "word " * 99})}
    rig, started = Rig(keys | {"max_running_requests": 1, "max_waiting_requests": 1, "replay_step_ms": 1}), []

    async def run(name, resumed):
        generation = replace(rig.generation(max_tokens=3), resumed=resumed)
        await rig.engine.generate(generation, lambda output: output.started_on and started.append(name))

    async def run_all():
        runs = map(run, ["running", "waiting", "refused", "resumed"], [0, 0, 0, 1])
        await asyncio.gather(*runs, return_exceptions=True)

    with rig.runner:
        rig.runner.run(run_all())
    assert started == ["running", "resumed", "waiting"]
