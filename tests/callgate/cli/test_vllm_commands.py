"""Commands that were written for `vllm serve`."""

import dataclasses
import os
import shlex

import pytest

from callgate.cli.serve import read_launch
from callgate_deployments.engines.selection import choose_engine
from callgate_router.config.vllm_flags import HARMLESS, REFUSED
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from tests.support.models import GRANITE
from tests.support.servers import needs_vllm

VLLM_FILE = """\
model: from/file
port: 9000
api-key: old
served-model-name: [x, y]
tensor_parallel_size: 4
trust-remote-code: yes
enable-auto-tool-choice: false
enable-prefix-caching: off
uvicorn-log-level: info
max-model-len: 32K
seed: -1
allowed-origins: '["https://a.example"]'
speculative-config: {method: mtp, num_speculative_tokens: 1}
quantization:
"""
VLLM_WORDS = """from/file --port 9000 --api-key old --served-model-name x y -tp 4
--trust-remote-code --no-enable-prefix-caching --max-model-len 32K --seed -1
--allowed-origins '["https://a.example"]'
-sc.method mtp -sc.num_speculative_tokens 1"""


def launch(line):
    return read_launch(shlex.split(line))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_vllms_file_means_the_same_as_its_flags_and_the_command_line_overrides_it(
    tmp_path, encoding
):
    (file := tmp_path / "vllm.yaml").write_text(VLLM_FILE, encoding, newline="\r\n")
    assert launch(f"--config {file}") == launch(VLLM_WORDS)
    changed = (
        VLLM_WORDS.replace("from/file", "a/b")
        .replace("old", "new")
        .replace("32K", "8K")
        .replace("-tp 4", "-tp 2")
    )
    assert launch(f"a/b --api-key new --config {file} --max-model-len 8K -tp 2") == launch(changed)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "-dp 8 -dpl 8 -ep -asc 8",
            {"workers": 8, "engine_args": {"enable_expert_parallel": True}},
        ),
        ("--tensor-parallel 2", {"workers": 2}),
        ("--enable-reasoning --chat-template-content-format=string", {"engine_args": {}}),
        (
            "--tokenizer-mode deepseek_v32 --tool-call-parser deepseek_v32",
            {"tokenizer_mode": "deepseek_v32"},
        ),
        (
            "--max-running-requests 64 --max-num-seqs 32",
            {"max_running_requests": 32, "engine_args": {}},
        ),
        (
            "--disable-scale-out --response-role assistant --nnodes 1 -dpb ray --swap-space 0",
            {"engine_args": {}},
        ),
        (
            "--default-chat-template-kwargs.thinking false",
            {"default_chat_template_kwargs": {"thinking": False}},
        ),
        ("--env-vars.A=1 --env-vars.B_c true", {"env_vars": {"A": "1", "B_c": "1"}}),
        (
            "-cc.ops+ a --compilation_config.ops+=b,c -cc.size 8K",
            {"engine_args": {"compilation_config": {"ops": ["a", "b", "c"], "size": 8192}}},
        ),
    ],
)
def test_flags_from_model_cards_are_understood(line, expected):
    [model] = launch(f"a/b {line}").config.models
    assert {key: getattr(model, key) for key in expected} == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-dp 16 -dpl 8", "--data-parallel-size-local is not supported: .* run on one node"),
        ("-dp 2 -dpb ray", "--data-parallel-backend is not supported: vLLM's Ray backend"),
        (
            "-dp 2 --distributed-executor-backend ray",
            "with data_parallel_size a replica runs on one node",
        ),
        ("--ssl-keyfile k", "need --ssl-certfile"),
        ("--allowed-origins *.a.example", "is not an origin"),
        ("--config nowhere.yaml", "nowhere.yaml: No such file"),
        ("--ssl-certfile c --proxy", "--proxy cannot be combined with TLS"),
        ("--env-vars.CUDA_VISIBLE_DEVICES 0", "Ray chooses each replica's GPUs"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_advice(line, message):
    with pytest.raises(ConfigError, match=message):
        launch(f"a/b {line}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: [{model: a/b}]", "unknown key 'model'; did you mean 'models'"),
        ("model: a/b\ntenants: []", "unknown key 'model'; did you mean 'models'"),
        ("port: 9000", "give MODEL before --config"),
    ],
)
def test_a_file_that_is_neither_kind_is_named_as_such(tmp_path, text, message):
    (file := tmp_path / "file.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        launch(f"--config {file}")


def test_tls_and_cors_flags_go_with_a_file_of_callgates(tmp_path):
    (file := tmp_path / "callgate.yaml").write_text(
        "models: [{model: a/b}]\nrouter: {replicas: 2, tls: {certfile: c}}"
    )
    router = launch(
        f"--config {file} --ssl-keyfile /k --allowed-origins https://a.example"
    ).config.router
    assert (router.replicas.min, router.tls.certfile, router.tls.keyfile) == (
        2,
        str(tmp_path / "c"),
        "/k",
    )
    assert router.cors.allowed_origins == ("https://a.example",)


def vllm_serve_parser():
    from vllm.entrypoints.common.cli_args import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    return make_arg_parser(FlexibleArgumentParser())


@needs_vllm
@pytest.mark.slow
def test_every_front_end_flag_of_vllm_is_honoured_harmless_or_refused():
    from vllm import AsyncEngineArgs

    engines = {field.name for field in dataclasses.fields(AsyncEngineArgs)} | {
        "help",
        "log_level",
        "model_tag",
    }
    actions = [action for action in vllm_serve_parser()._actions if action.dest not in engines]
    own_flags, plain = launch("a/b").flags, launch("a/b")
    assert len(actions) > 60
    for action in actions:
        for flag in (each for each in action.option_strings if each not in own_flags):
            words = f"a/b {flag}" + ("" if action.nargs == 0 else " 7")
            is_switched_off = action.nargs == 0 and flag != "--" + action.dest.replace("_", "-")
            if action.dest in HARMLESS or is_switched_off:
                assert launch(words) == plain, flag
            else:
                with pytest.raises(ConfigError) as error:
                    launch(words)
                assert REFUSED[action.dest].advice in str(error.value)


@needs_vllm
@pytest.mark.slow
def test_every_short_flag_of_vllm_means_its_long_one():
    def outcome(flag):
        try:
            return launch(f"a/b {flag} 2")
        except ConfigError as error:
            return str(error)

    for action in vllm_serve_parser()._actions:
        for short in (
            each for each in action.option_strings if not each.startswith("--") and each != "-h"
        ):
            assert outcome(short) == outcome("--" + action.dest), short


def flattened(value, path=""):
    if not dataclasses.is_dataclass(value) or isinstance(value, type) or hasattr(value, "to_dict"):
        return {path: value.to_dict() if hasattr(value, "to_dict") else value}
    parts = (
        flattened(getattr(value, field.name, None), f"{path}.{field.name}")
        for field in dataclasses.fields(value)
    )
    return {key.lstrip("."): each for part in parts for key, each in part.items()}


ALWAYS_DIFFERENT = {
    "instance_id",  # Random.
    "structured_outputs_config.backend",  # Callgate's grammars are xgrammar's.
}


@needs_vllm
@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "also_different"),
    [
        ("", set()),
        (
            "--max-num-seqs 64 --max-model-len 4K --served-model-name a b"
            " --no-enable-prefix-caching --seed 3",
            set(),
        ),
        (
            "--performance-mode throughput -O1 --dtype float32 --stream-interval 2"
            " --scheduling-policy priority",
            set(),
        ),
        # Callgate's grammars cover the reasoning too, so vLLM must not wait for its end.
        (
            "--reasoning-parser deepseek_r1",
            {"structured_outputs_config.reasoning_parser", "reasoning_config"},
        ),
        # On GPUs, Ray's executor fills the placement group that Serve reserves. This is the CPU.
        ("-tp 2", set()),
        (
            "-dp 2",
            {
                "parallel_config.data_parallel_master_port",
                "parallel_config._data_parallel_master_port_list",
            },
        ),
    ],
)
def test_the_engine_is_configured_as_vllm_serve_configures_it_on_an_h100(
    monkeypatch, line, also_different
):
    from vllm import AsyncEngineArgs
    from vllm.platforms import current_platform
    from vllm.usage.usage_lib import UsageContext

    from callgate_deployments.engines.vllm_arguments import vllm_config

    with monkeypatch.context() as h100:
        for name, answer in {
            "get_device_total_memory": 80 << 30,
            "get_device_name": "H100",
            "is_cpu": False,
        }.items():
            h100.setattr(type(current_platform), name, lambda *_, answer=answer: answer)
        batch_defaults = AsyncEngineArgs.get_batch_defaults(1)
    monkeypatch.setattr(AsyncEngineArgs, "get_batch_defaults", lambda *_: batch_defaults)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # vLLM sets variables for its processes.
    words = f"--model {GRANITE} --enforce-eager {line}"
    parsed = AsyncEngineArgs.from_cli_args(vllm_serve_parser().parse_args(words.split()))
    theirs = flattened(parsed.create_engine_config(UsageContext.OPENAI_API_SERVER))
    _, config = vllm_config(
        Checkpoint(choose_engine(launch(words).config.models[0], has_gpus=False))
    )
    ours = flattened(config)
    different = {key for key in ours | theirs if repr(ours.get(key)) != repr(theirs.get(key))}
    assert {
        key.partition(".")[0] if key.startswith("reasoning_config") else key for key in different
    } == (ALWAYS_DIFFERENT | also_different)
    assert len(ours) > 300
    if not line:
        assert (
            config.scheduler_config.max_num_seqs,
            config.scheduler_config.max_num_batched_tokens,
        ) == (1024, 8192)
