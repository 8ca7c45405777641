import shlex
import socket
import subprocess
import sys

import pytest

from callgate.cli.serve import read_launch
from callgate_deployments.engines.selection import choose_engine
from tests.support.models import SMALL
from tests.support.servers import needs_vllm


def model_of(line):
    return read_launch(shlex.split(line)).config.models[0]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a/b", {"model": "a/b", "name": "a/b", "aliases": ()}),
        ("--port 9 a/b --served_model_name x y", {"model": "a/b", "name": "x", "aliases": ("y",)}),
        ("--model=a/b -tp 2 --pipeline_parallel_size=3", {"model": "a/b", "workers": 6}),
        (
            "a --enable-auto-tool-choice --tool-call-parser hermes",
            {"tool_call_parser": "hermes", "engine_args": {}},
        ),
        ("a --revision 1234 --tokenizer b/c_d", {"revision": "1234", "tokenizer": "b/c_d"}),
        (
            "a --max_model_len 8k --seed -1 --replicas 2",
            {"engine_args": {"max_model_len": 8000, "seed": -1}},
        ),
        ("a --strict-tools", {"strict_tools": True, "lower_max_tokens": False, "engine_args": {}}),
        ("a --no-strict-tools", {"strict_tools": False, "engine_args": {}}),
        ("--lower-max-tokens a", {"model": "a", "strict_tools": False, "lower_max_tokens": True}),
        ("a --allowed-media-domains b.org c.org", {"allowed_media_domains": ("b.org", "c.org")}),
        (
            """a --lora-modules b=c/d '{"name": "e", "path": "f/g", "base_model_name": "a"}'""",
            {"adapter_names": ("b", "e"), "engine_args": {"enable_lora": True}},
        ),
        ("a --max-num-seqs 512", {"max_running_requests": 512}),
        (
            "a --enforce-eager --no-enable-lora",
            {"engine_args": {"enforce_eager": True, "enable_lora": False}},
        ),
        (
            "a -O3 -q awq --sizes 1 2",
            {"engine_args": {"optimization_level": 3, "quantization": "awq", "sizes": [1, 2]}},
        ),
        (
            """a -cc '{"a": 1}' -cc.b.c_d=x""",
            {"engine_args": {"compilation_config": {"a": 1, "b": {"c_d": "x"}}}},
        ),
    ],
)
def test_flags_mean_what_they_mean_to_vllm(line, expected):
    model = model_of(line)
    assert {key: getattr(model, key) for key in expected} == expected


@needs_vllm
@pytest.mark.slow
def test_engine_flags_reach_vllm_with_their_types():
    from callgate_deployments.engines.vllm_arguments import vllm_arguments

    model = model_of(
        f"{SMALL} --engine vllm -tp 2 --max-num-batched-tokens 1k --no-enable-prefix-caching"
        " -cc.mode 0 --disable-log-stats"
    )
    arguments = vllm_arguments(choose_engine(model, has_gpus=False))
    assert (arguments.max_num_batched_tokens, arguments.enable_prefix_caching) == (1000, False)
    assert (arguments.compilation_config.mode, arguments.disable_log_stats) == (0, True)
    assert (arguments.tensor_parallel_size, arguments.distributed_executor_backend) == (2, "mp")
    assert (
        vllm_arguments(model.model_copy(update={"gpus_per_worker": 1})).distributed_executor_backend
        == "ray"
    )


@needs_vllm
@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "share"),
    [
        ("--gpus-per-worker 1", None),
        ("--gpus-per-worker 0.25", 0.23),
        ("--gpus-per-worker 0.25 --distributed-executor-backend ray", None),
        ("--gpus-per-worker 0.25 --gpu-memory-utilization 0.4", 0.4),
    ],
)
def test_a_fraction_of_a_gpu_limits_vllms_memory(flags, share):
    from callgate_deployments.engines.vllm_arguments import vllm_arguments

    model = model_of(f"{SMALL} --engine vllm {flags}")
    assert vllm_arguments(model).gpu_memory_utilization == share


@needs_vllm
@pytest.mark.slow
def test_every_switch_of_vllm_can_be_turned_on_and_off():
    from vllm import AsyncEngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    from callgate_deployments.engines.vllm_arguments import vllm_arguments

    model = model_of(f"{SMALL} --engine vllm")
    actions = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())._actions
    names = [action.dest for action in actions if action.nargs == 0 and action.dest != "help"]
    assert len(names) > 20
    for value in (True, False):
        arguments = vllm_arguments(
            model.model_copy(update={"engine_args": dict.fromkeys(names, value)})
        )
        assert [name for name in names if getattr(arguments, name) is not value] == []
    assert (
        vllm_arguments(
            model_of(f"{SMALL} --engine vllm --disable-prefix-caching")
        ).enable_prefix_caching
        is False
    )


def error_of(line):
    result = subprocess.run(
        [sys.executable, "-m", "callgate", *shlex.split(line)], capture_output=True, text=True
    )
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("callgate")  # Not the end of a traceback.
    assert "Ray's logs" not in result.stdout
    return result.stderr


def slow(*values, marks=()):
    return pytest.param(*values, marks=[pytest.mark.slow, *marks])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("serv", "did you mean 'serve'?"),
        ("serve", "give a MODEL"),
        ("serve a --tool-call-parser hermez", "did you mean 'hermes'?"),
        ("serve a --port 70000", "not a port"),
        ("serve --config nowhere.yaml", "nowhere.yaml: No such file"),
        ("serve --config nowhere.yaml --replicas 2", "--replicas cannot be combined with --config"),
        slow(
            "serve a --engine transformers --served-model-nam x",
            "did you mean '--served-model-name'?",
        ),
        slow(
            "serve a --engine transformers --quantization awq",
            "--quantization is not a flag of Callgate or of its",
        ),
        slow("serve ./nowhere --engine transformers", "there is no folder ./nowhere"),
        slow(
            f"serve {SMALL} --engine transformers --chat-template nowhere",
            "chat_template: cannot read nowhere",
        ),
        slow(
            "serve a --engine vllm --gpu-memory-utilisation 1",
            "'--gpu-memory-utilization'?",
            marks=[needs_vllm],
        ),
        slow(
            "serve a --engine vllm --dtype int3",
            "--dtype: invalid choice: 'int3'",
            marks=[needs_vllm],
        ),
    ],
)
def test_a_mistake_fails_before_anything_starts(line, message):
    assert message in error_of(line)


def test_a_busy_port_is_refused():
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as busy:
        assert "cannot listen on 127.0.0.1" in error_of(f"serve a --port {busy.getsockname()[1]}")


def test_serve_keeps_a_database_and_prints_requests_unless_told_not_to(tmp_path):
    config = read_launch(["a/b", "--state-dir", str(tmp_path)]).config
    assert config.database_url == f"sqlite:///{tmp_path}/callgate.db"
    assert (config.log_requests, config.capture) == (True, False)
    config = read_launch(["a/b", "--database", "none", "--disable-log-requests"]).config
    assert (config.database_url, config.log_requests) == (None, False)
    assert read_launch(["a/b", "--enable-log-requests"]).config.capture
