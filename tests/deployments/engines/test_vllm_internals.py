"""The private names of vLLM that Callgate uses. These tests fail when an upgrade moves one."""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

import callgate_deployments
from callgate_router.config.loading import parse_config
from tests.support.models import SMALL
from tests.support.servers import needs_vllm

pytestmark = [pytest.mark.slow, needs_vllm]


@pytest.fixture(scope="module")
def internals():
    return import_module("callgate_deployments.engines.vllm_internals")


def parameters(function):
    return set(inspect.signature(function).parameters)


def test_a_models_limits_are_read_from_vllms_arguments(internals):
    from callgate_deployments.engines.vllm_arguments import vllm_arguments

    [config] = parse_config({"models": [{"model": SMALL, "engine": "vllm"}]}).models
    arguments = vllm_arguments(config)
    assert internals.has_device()
    assert internals.default_batched_tokens(arguments) >= 2048
    assert internals.attention_heads(arguments.create_model_config()) == 12


def test_the_engine_has_the_methods_and_attributes_that_are_used(internals):
    from vllm.config import CacheConfig

    llm = internals.AsyncLLM
    for name in ("generate", "check_health", "do_log_stats", "shutdown", "errored"):
        assert hasattr(llm, name), name
    for name in ("vllm_config", "model_config", "input_processor"):
        assert f"self.{name} = " in inspect.getsource(llm.__init__), name
    assert parameters(llm.from_vllm_config) >= {
        "usage_context",
        "stat_loggers",
        "enable_log_requests",
        "aggregate_engine_logging",
        "disable_log_stats",
    }
    assert "kv_cache_size_tokens" in {field.name for field in dataclasses.fields(CacheConfig)}


def test_sampling_parameters_can_be_verified_ahead():
    from vllm import SamplingParams
    from vllm.v1.engine.input_processor import InputProcessor

    names = {"model_config", "speculative_config", "structured_outputs_config", "tokenizer"}
    assert parameters(SamplingParams.verify) == {"self", *names}
    source = inspect.getsource(InputProcessor)
    assert [name for name in names if f"self.{name}" not in source] == []


def test_bad_words_can_be_given_as_ids(internals):
    params = internals.ParamsWithTriedGrammar()
    internals.set_bad_words(params, [[1, 2]])
    assert params.bad_words_token_ids == [[1, 2]]


def test_the_scheduler_is_given_what_makes_grammars():
    from vllm.v1.engine.core import EngineCore
    from vllm.v1.structured_output import StructuredOutputManager

    assert "structured_output_manager=self." in inspect.getsource(EngineCore.__init__)
    assert "self._create_grammar" in inspect.getsource(StructuredOutputManager.grammar_init)
    assert parameters(StructuredOutputManager._create_grammar) == {"request", "backend"}


def test_a_tried_grammar_is_not_parsed_again(internals):
    from vllm.config import StructuredOutputsConfig
    from vllm.sampling_params import StructuredOutputsParams

    assert "self._validate_structured_outputs(" in inspect.getsource(
        internals.SamplingParams.verify
    )
    unparsable = StructuredOutputsParams(structural_tag="{")
    params = internals.ParamsWithTriedGrammar(structured_outputs=unparsable)
    model_config = SimpleNamespace(is_diffusion=False)
    config = StructuredOutputsConfig(backend="xgrammar")
    params._validate_structured_outputs(model_config, config, object())
    assert (unparsable.structural_tag, unparsable._backend) == ("{", "xgrammar")


def test_a_token_prompt_is_what_vllms_renderer_would_give(internals):
    from vllm.inputs import tokens_input

    assert internals.token_prompt([1, 2], "salt") == tokens_input([1, 2], cache_salt="salt")


def test_a_stat_logger_is_told_how_full_the_cache_is(internals):
    from vllm.v1.metrics.stats import SchedulerStats

    from callgate_deployments.engines.vllm_stats import CacheUsage

    usage = CacheUsage()
    stat_logger = usage.new_stat_logger(vllm_config=None, engine_index=0)
    assert "scheduler_stats" in parameters(internals.StatLoggerBase.record)
    stat_logger.record(scheduler_stats=SchedulerStats(kv_cache_usage=0.5))
    assert usage.mean == 0.5


def test_no_other_module_imports_private_names():
    private = re.compile(r"(from|import) (vllm\.(?!sampling_params)|ray\S*\.(_|experimental))")
    files = Path(callgate_deployments.__file__).parent.rglob("*.py")
    found = {file.name for file in files if private.search(file.read_text())}
    assert found == {"ray_internals.py", "vllm_internals.py"}


def test_vllms_events_are_decoded_and_each_rank_has_a_socket(internals):
    from msgspec import msgpack
    from vllm.distributed import kv_events

    stored = kv_events.BlockStored(
        [1],
        None,
        [7] * 16,
        16,
        None,
        kv_events.MEDIUM_GPU,
        None,
        kv_cache_spec_kind="mla_attention",
    )
    sent = [stored, kv_events.BlockRemoved([1], kv_events.MEDIUM_CPU), kv_events.AllBlocksCleared()]
    batch = internals.decode_events(msgpack.encode(kv_events.KVEventBatch(0.0, sent, 1)))
    assert (batch.rank, batch.events[0].has_every_token) == (1, True)
    assert batch.events[1:] == [
        internals.BlockRemoved([1], internals.IN_HOST),
        internals.AllBlocksCleared(),
    ]
    first, second = internals.event_endpoints("/folder", 2)
    assert kv_events.ZmqEventPublisher.offset_endpoint_port(first, 1) == second
