"""This check proves Callgate's vLLM path on this machine, and compares its speed with vLLM's own.

It makes a constrained tool call. Then it measures output tokens a second through Callgate, through
`vllm serve` and with a bare `AsyncLLM`, in turn. Flags that it does not know, such as
--tensor-parallel-size, go to all three.
"""

import argparse
import json
import os
import statistics
from urllib.request import Request, urlopen

from benchmarks.real_servers import serving
from benchmarks.tables import median_and_range, print_heading, print_row
from benchmarks.throughput import bare_engine_throughput, server_throughput
from callgate_deployments.engines.selection import LOCAL_VLLM, vllm_runs_on_cpu
from callgate_router.models.files import locate

CALLGATE = "Callgate"
VLLM_SERVE = "`vllm serve`"
BARE = "Bare `AsyncLLM`"
# The least that Callgate's speed may be, as a share of each baseline's.
TARGET_RATIOS = {BARE: 0.97, VLLM_SERVE: 1.0}
GPU_DEFAULTS = {"model": "Qwen/Qwen3-8B", "prompt_tokens": 128, "output_tokens": 512, "runs": 3}
CPU_DEFAULTS = {
    "model": "ibm-granite/granite-4.0-350m",
    "prompt_tokens": 1,
    "output_tokens": 3,
    "runs": 1,
}
UNITS = ["celsius", "fahrenheit"]
SET_UNIT = {
    "name": "set_unit",
    "parameters": {
        "type": "object",
        "properties": {"unit": {"enum": UNITS}},
        "required": ["unit"],
        "additionalProperties": False,
    },
    "strict": True,
}


def check_constrained_call(url, model):
    """Have the model call `set_unit`, and return the call as text. Exit if it is not valid.

    Dummy weights write a valid call only if the grammar is enforced. They would also reason for
    ever, so reasoning is turned off.
    """
    body = {
        "model": model,
        "messages": [{"role": "user", "content": "Use Celsius from now on."}],
        "tools": [{"type": "function", "function": SET_UNIT}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "chat_template_kwargs": {"enable_thinking": False, "thinking": False},
        "max_tokens": 1000,
    }
    request = Request(
        url=f"{url}/v1/chat/completions",
        data=json.dumps(body).encode(),
        headers={"content-type": "application/json"},
    )
    with urlopen(request) as response:
        [choice] = json.load(response)["choices"]

    calls = [call["function"] for call in choice["message"].get("tool_calls", [])]
    if choice["finish_reason"] != "tool_calls" or len(calls) != 1 or not is_valid_call(calls[0]):
        raise SystemExit(f"The constrained call is wrong: {choice}")
    return f"{calls[0]['name']}({calls[0]['arguments']})"


def is_valid_call(call):
    valid_arguments = [{"unit": unit} for unit in UNITS]
    return call["name"] == "set_unit" and json.loads(call["arguments"]) in valid_arguments


def run_once(options, flags):
    """Return the constrained call, and the tokens a second of Callgate and of each baseline."""
    speeds = {}
    with serving("callgate", options.model, flags) as url:
        call = check_constrained_call(url, options.model)
        speeds[CALLGATE] = server_throughput(options, url)
    with serving("vllm", options.model, flags) as url:
        speeds[VLLM_SERVE] = server_throughput(options, url)
    speeds[BARE] = bare_engine_throughput(options, flags)
    return call, speeds


def report(runs):
    """Print the table of speeds. Return the baselines against which Callgate missed its target."""
    print_heading("Server", "Output tokens a second", "Callgate's ratio to it", "Target")
    print_row(CALLGATE, median_and_range([run[CALLGATE] for run in runs], digits=0), "", "")
    missed = []
    for baseline, target in TARGET_RATIOS.items():
        speeds = [run[baseline] for run in runs]
        ratios = [run[CALLGATE] / run[baseline] for run in runs]
        print_row(
            baseline,
            median_and_range(speeds, digits=0),
            median_and_range(ratios, digits=2),
            f"{target:.2f}",
        )
        if round(statistics.median(ratios), 2) < target:
            missed.append(baseline)
    return missed


def read_options():
    """Return the check's own options, and the flags that are for the engine."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", help="a hub name or a folder, whose template has tools")
    add("--real-weights", action="store_true", help="default: dummy ones, which are as fast")
    add("--streams", type=int, default=256)
    add("--prompt-tokens", type=int)
    add("--output-tokens", type=int)
    add("--runs", type=int)
    add("--download-only", action="store_true", help="fetch the model's files, and end")
    defaults = CPU_DEFAULTS if vllm_runs_on_cpu() else GPU_DEFAULTS
    parser.set_defaults(**defaults)
    return parser.parse_known_args()


def set_vllm_environment():
    """Set vLLM's variables for the processes that this one starts. The user's own values stay."""
    defaults = LOCAL_VLLM | {"VLLM_NO_USAGE_STATS": "1", "VLLM_LOGGING_LEVEL": "WARNING"}
    if vllm_runs_on_cpu():
        defaults["VLLM_CPU_KVCACHE_SPACE"] = "4"
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def default_engine_flags(options):
    flags = ["--max-model-len", "2048"]
    if not options.real_weights:
        flags += ["--load-format", "dummy"]
    if vllm_runs_on_cpu():
        flags.append("--enforce-eager")
    return flags


def main():
    options, user_flags = read_options()
    if options.download_only:
        locate(options.model, None)
        if options.real_weights:
            locate(options.model, None, ["*.safetensors"])
        return

    set_vllm_environment()
    flags = default_engine_flags(options) + user_flags
    calls = []
    runs = []
    for _ in range(options.runs):
        call, speeds = run_once(options, flags)
        calls.append(call)
        runs.append(speeds)

    print(f"The constrained call was right: {calls[0]}\n")
    print(f"{options.model}, {options.streams} streams of {options.output_tokens} tokens:\n")
    missed = report(runs)
    if vllm_runs_on_cpu():
        print(
            "\nThe targets are for a GPU. Here the engine shares its cores with the front end, "
            "so they are not held."
        )
    elif missed:
        raise SystemExit(f"\nCallgate missed its target against: {', '.join(missed)}")


if __name__ == "__main__":
    main()
