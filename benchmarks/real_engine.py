"""guidellm against Callgate and `vllm serve`, in turn, both on real vLLM. Flags that it does not know go to both."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from callgate_deployments.engines.choice import LOCAL_VLLM
from callgate_deployments.local.ports import free_ports
from tests.models import SMOLLM
from tests.servers import Client, wait_for

SERVERS = {"callgate": "Callgate", "vllm": "`vllm serve`"}
FIGURES = {
    "Output tokens a second": ("output_tokens_per_second", "mean"),
    "First token, median ms": ("time_to_first_token_ms", "median"),
    "Between tokens, median ms": ("inter_token_latency_ms", "median"),
}


def guidellm(options, url, report):
    requests = 4 * options.streams
    command = f"""run --disable-console --backend kind=openai_http,target={url} --output kind=json,path={report}
        --profile kind=concurrent,streams={options.streams} --constraint kind=max_requests,count={requests}
        --data kind=synthetic_text,prompt_tokens=128,output_tokens=64"""
    subprocess.run([options.guidellm, *command.split()], check=True)
    [metrics] = (each["metrics"] for each in json.loads(report.read_text())["benchmarks"])
    if metrics["request_totals"]["successful"] != requests:
        raise SystemExit(f"Not all requests succeeded: {metrics['request_totals']}")
    return [metrics[name]["successful"][statistic] for name, statistic in FIGURES.values()]


def run(program, options, flags):
    client = Client(*free_ports(1))
    command = [Path(sys.executable).with_name(program), "serve", options.model, *flags]
    command += ["--host", "127.0.0.1", "--port", str(client.port), *["--engine", "vllm"] * (program == "callgate")]
    environment = LOCAL_VLLM | dict(os.environ)
    with (
        subprocess.Popen(command, stdout=sys.stderr, env=environment) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        try:
            wait_for(lambda: server.poll() is not None or client.healthy(), 900)
            client.sdk.completions.create(model=options.model, prompt="Warm up", max_tokens=8)
            return guidellm(options, client.url, Path(folder, "report.json"))
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--guidellm", default="guidellm", help="the program, which needs an environment of its own")
    parser.add_argument("--model", default=SMOLLM)
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--runs", type=int, default=3)
    options, flags = parser.parse_known_args()
    rounds = [{program: run(program, options, flags) for program in SERVERS} for _ in range(options.runs)]
    print("| Server |", " | ".join(FIGURES), "|\n" + "| --- " * 4 + "|")
    for program, name in SERVERS.items():
        columns = zip(*(each[program] for each in rounds), strict=True)
        cells = (f"{statistics.median(runs):.0f} ({min(runs):.0f} to {max(runs):.0f})" for runs in columns)
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
