"""This benchmark runs guidellm against Callgate and `vllm serve` in turn, both on real vLLM.

Flags that it does not know go to both servers.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from openai import OpenAI

from benchmarks.real_servers import SERVERS, serving
from benchmarks.tables import median_and_range, print_heading, print_row

# Each column of the table, with the metric and the statistic of guidellm's report that fill it.
COLUMNS = {
    "Output tokens a second": ("output_tokens_per_second", "mean"),
    "First token, median ms": ("time_to_first_token_ms", "median"),
    "Between tokens, median ms": ("inter_token_latency_ms", "median"),
}
REQUESTS_PER_STREAM = 4


def run_guidellm(options, url, report_file):
    """Load the server at `url`, and return a figure for each of the columns."""
    requests = REQUESTS_PER_STREAM * options.streams
    command = [options.guidellm, "run", "--disable-console"]
    command += ["--backend", f"kind=openai_http,target={url}"]
    command += ["--output", f"kind=json,path={report_file}"]
    command += ["--profile", f"kind=concurrent,streams={options.streams}"]
    command += ["--constraint", f"kind=max_requests,count={requests}"]
    command += ["--data", "kind=synthetic_text,prompt_tokens=128,output_tokens=64"]
    subprocess.run(command, check=True)

    [benchmark] = json.loads(report_file.read_text())["benchmarks"]
    metrics = benchmark["metrics"]
    if metrics["request_totals"]["successful"] != requests:
        raise SystemExit(f"Not all requests succeeded: {metrics['request_totals']}")
    return [metrics[name]["successful"][statistic] for name, statistic in COLUMNS.values()]


def measure_server(program, options, flags):
    """Start a server, warm it up, and return guidellm's figures for it."""
    with serving(program, options.model, flags) as url, tempfile.TemporaryDirectory() as folder:
        client = OpenAI(base_url=f"{url}/v1", api_key="none")
        client.completions.create(model=options.model, prompt="Warm up", max_tokens=8)
        return run_guidellm(options, url, Path(folder, "report.json"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--guidellm", default="guidellm", help="the program, which needs an environment of its own"
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--runs", type=int, default=3)
    options, flags = parser.parse_known_args()

    runs = {program: [] for program in SERVERS}
    for _ in range(options.runs):
        for program in SERVERS:
            runs[program].append(measure_server(program, options, flags))

    print_heading("Server", *COLUMNS)
    for program, name in SERVERS.items():
        columns = zip(*runs[program], strict=True)
        print_row(name, *(median_and_range(column, digits=0) for column in columns))


if __name__ == "__main__":
    main()
