"""This benchmark runs lm-evaluation-harness through Callgate, and directly on the same weights.

Its tasks are made here: a choice among answers, a perplexity, and a generation. It fails unless the
scores agree. First run it with `--install-only`, which needs the network.
"""

import argparse
import json
import math
import random
import site
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.real_servers import serving
from benchmarks.tables import print_heading, print_row
from tests.support.models import SMALL

_FOLDER = Path.home() / ".cache" / "callgate" / "lm-eval"
_CONTEXT = 512
_RELATIVE_TOLERANCE = 1e-4
_CAPITALS = {
    "Austria": "Vienna", "Canada": "Ottawa", "Chile": "Santiago", "China": "Beijing",
    "Cuba": "Havana", "Egypt": "Cairo", "France": "Paris", "Germany": "Berlin", "Ghana": "Accra",
    "Greece": "Athens", "Iceland": "Reykjavík", "Iran": "Tehran", "Ireland": "Dublin",
    "Italy": "Rome", "Japan": "Tokyo", "Kenya": "Nairobi", "Norway": "Oslo", "Peru": "Lima",
    "Poland": "Warsaw", "Russia": "Moscow", "Spain": "Madrid", "Sweden": "Stockholm",
    "Thailand": "Bangkok", "Turkey": "Ankara",
}  # fmt: skip
_QUESTION = "The capital of Portugal is Lisbon. The capital of {{country}} is"
# A small model would get none of those exactly right, and a score of 0 shows little.
_REPEATED = "{{country}}: {{capital}}. Portugal: Lisbon. {{country}}:"
_TASKS = {
    "choice": {
        "output_type": "multiple_choice",
        "doc_to_text": _QUESTION,
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    },
    "last_word": {
        "output_type": "loglikelihood",
        "doc_to_text": _REPEATED,
        "doc_to_target": " {{capital}}",
        "metric_list": [{"metric": "acc"}, {"metric": "perplexity"}],
    },
    "whole_text": {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "{{capital}} is the capital of {{country}}.",
        "metric_list": [{"metric": "bits_per_byte"}],
    },
    "generation": {
        "output_type": "generate_until",
        "doc_to_text": _REPEATED,
        "doc_to_target": " {{capital}}",
        "generation_kwargs": {"until": [".", ","], "max_gen_toks": 6, "do_sample": False},
        "metric_list": [{"metric": "exact_match", "regexes_to_ignore": [" "]}],
    },
}


def install():
    """The harness gets an environment of its own, which takes torch and transformers from this."""
    subprocess.run([sys.executable, "-m", "venv", _FOLDER], check=True)
    [packages] = _FOLDER.glob("lib/python*/site-packages")
    (packages / "callgate.pth").write_text("\n".join(site.getsitepackages()))
    pip = [_FOLDER / "bin" / "pip", "install", "--quiet"]
    subprocess.run([*pip, "lm_eval[api,hf]==0.4.13"], check=True)


def write_tasks(folder):
    choices = random.Random(0)
    with (folder / "documents.jsonl").open("w") as file:
        for country, capital in _CAPITALS.items():
            others = choices.sample(sorted(set(_CAPITALS.values()) - {capital}), 3)
            options = sorted([capital, *others])
            fields = {"choices": options, "answer": options.index(capital)}
            print(json.dumps({"country": country, "capital": capital} | fields), file=file)
    source = {"data_files": {"test": file.name}, "cache_dir": str(folder / "cache")}
    for name, keys in _TASKS.items():
        task = {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": source,
            "test_split": "test",
        }
        (folder / f"{name}.yaml").write_text(json.dumps(task | keys))


def evaluate(folder, backend, **arguments):
    """Return each score by its task and its metric."""
    output = Path(tempfile.mkdtemp(dir=folder))
    command = [_FOLDER / "bin" / "lm_eval", "--model", backend, "--device", "cpu"]
    command += ["--model_args", ",".join(f"{key}={value}" for key, value in arguments.items())]
    command += ["--include_path", folder, "--tasks", ",".join(_TASKS), "--batch_size", "8"]
    subprocess.run([*command, "--output_path", output], check=True, stdout=sys.stderr)
    [results] = output.rglob("results_*.json")
    by_task = json.loads(results.read_bytes())["results"]
    return {
        (task, each["metric"]): by_task[task][f"{each['metric']},none"]
        for task, keys in _TASKS.items()
        for each in keys["metric_list"]
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--install-only", action="store_true")
    options = parser.parse_args()
    if options.install_only:
        install()
        return
    model = options.model
    flags = ["--dtype", "float32", "--enforce-eager", "--max-model-len", str(_CONTEXT)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_tasks(folder)
        direct = evaluate(folder, "hf", pretrained=model, dtype="float32", max_length=_CONTEXT)
        with serving("callgate", model, flags) as url:
            address = {"model": model, "base_url": f"{url}/v1/completions"}
            served = evaluate(folder, "local-completions", **address, max_length=_CONTEXT)
    print_heading("Task", "Metric", "Directly", "Through Callgate on vLLM")
    for key, score in direct.items():
        print_row(*key, f"{score:.4f}", f"{served[key]:.4f}")
    if not all(
        math.isclose(direct[key], served[key], rel_tol=_RELATIVE_TOLERANCE) for key in direct
    ):
        raise SystemExit("The scores differ.")


if __name__ == "__main__":
    main()
