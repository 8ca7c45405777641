"""Real templates, and what their models write."""

import json
import random
import subprocess
import sys

import pytest

import callgate
from callgate_parsers.formats.describe import describe
from tests.parsers.reading import parse, parse_whole
from tests.support import shared


@shared.needs_templates
@pytest.mark.fuzz
def test_the_scorer_finds_every_case_right():
    result = subprocess.run(
        [sys.executable, shared.FOLDER / "score.py", "-v"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@shared.each_template(renders_calls=True)
@pytest.mark.fuzz
def test_a_derived_format_can_be_pasted_into_a_plugin(name):
    format = shared.analysis(name).format
    pasted = eval(describe(format), vars(callgate))
    assert pasted.calls == format.calls
    assert pasted.reasoning == format.reasoning
    assert pasted.envelope == format.envelope


@shared.each_template(renders_calls=True)
@pytest.mark.fuzz
def test_a_cut_call_is_never_reported_as_complete(name):
    format = shared.analysis(name).format
    for case in shared.cases(name):
        text = case["text"]
        options = {"tools": case["tools"], "prompt": case["prompt"]}
        full_calls = parse_whole(format, text, **options).calls
        # Only a raw value that holds its own end marker can look complete before it is.
        may_end_early = case["scenario"] == "marker-in-string"
        for length in range(0, len(text), 3):
            calls = parse_whole(format, text[:length], cut=True, **options).calls
            assert len(calls) <= len(full_calls), (case, length)
            for call, full_call in zip(calls, full_calls, strict=False):
                assert call.name == full_call.name
                if call.complete and not may_end_early:
                    assert call == full_call, (case, length)


def damage(text, other_text, rng):
    """Replace a random span of the text with nothing, a symbol, or some or all of another text."""
    start, end = sorted(rng.choices(range(len(text) + 1), k=2))
    end_of_other = other_text[rng.randrange(len(other_text)) :]
    replacement = rng.choice(["", '"', "<", other_text, end_of_other])
    return text[:start] + replacement + text[end:]


@shared.each_template(renders_calls=True)
@pytest.mark.fuzz
def test_damaged_output_raises_nothing_and_reads_alike_in_any_chunks(name):
    format = shared.analysis(name).format
    rng = random.Random(name)
    texts = [case["text"] for case in shared.cases(name)]
    for case in shared.cases(name) * 4:
        damaged = damage(case["text"], rng.choice(texts), rng)
        message = parse(format, damaged + " Qzlast", tools=case["tools"], prompt=case["prompt"])
        for call in message.calls:
            if call.complete:
                assert isinstance(json.loads(call.arguments), dict), damaged
        # The text after the damage is not lost, whichever part of the message it ends up in.
        assert "Qzlast" in repr(message), damaged


@shared.needs_templates
@pytest.mark.parametrize(
    ("preset", "name"),
    [
        ("apertus", "apertus"),
        ("cohere_command3", "command-r7b"),
        ("deepseek_v3", "deepseek-v3-vllm"),
        ("deepseek_v31", "deepseek-v3.1"),
        ("deepseek_v32", "deepseek-v3.2"),
        ("deepseek_v4", "deepseek-v4"),
        ("functiongemma", "functiongemma"),
        ("gemma4", "gemma-4"),
        ("gigachat3", "gigachat-3.1"),
        ("glm45", "glm-4.5"),
        ("glm47", "glm-4.7-flash"),
        ("granite", "granite-3.0-vllm"),
        ("granite", "granite-3.0-bracketless"),
        ("granite-20b-fc", "granite-20b-fc"),
        ("hermes", "qwen3"),
        ("hunyuan_a13b", "hunyuan-a13b"),
        ("internlm", "internlm2-tools"),
        ("jamba", "jamba-1.6"),
        ("kimi_k2", "kimi-k2"),
        ("lfm2", "lfm2.5"),
        ("llama3_json", "llama-3.1"),
        ("llama4_json", "llama-4-json"),
        ("minicpm5", "minicpm5"),
        ("minimax_m2", "minimax-m2"),
        ("minimax_m3", "minimax-m3"),
        ("mistral", "mistral-v0.3"),
        ("mistral", "mistral-small-3.2"),
        ("mistral", "ministral-3-reasoning"),
        ("openai", "gpt-oss"),
        ("pythonic", "llama-3.2-pythonic"),
        ("qwen3_coder", "qwen3-coder"),
        ("seed_oss", "seed-oss"),
        ("step3", "step3-reconstructed"),
        ("xlam", "xlam-qwen"),
    ],
)
def test_a_preset_reads_its_models_calls(preset, name):
    format = shared.analysis(name).adopt(callgate.get_format(preset))
    for case in shared.cases(name):
        message = parse(format, case["text"], tools=case["tools"], prompt=case["prompt"])
        calls = [
            {"name": call.name, "arguments": json.loads(call.arguments)} for call in message.calls
        ]
        assert calls == case["expected"]["calls"], case["scenario"]
