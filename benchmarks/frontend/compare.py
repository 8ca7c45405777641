"""The CPU that Callgate and vLLM's two front ends take for the same replies, in alternating runs.

Every process counts: all of Callgate's, and each front end with the mock of its engine core.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from callgate_deployments.local.environment import free_ports

HERE = Path(__file__).parent
UNITS = {"chat": "cpu_us_per_token", "write": "cpu_us_per_token", "agent": "cpu_ms_per_request"}
Figures = dict[str, float]


def output(*command: object) -> str:
    environment = os.environ | {"PYTHON": sys.executable}
    return subprocess.run(
        list(map(str, command)), env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def figures(lines: str) -> Figures:
    return {row["workload"]: row[UNITS[row["workload"]]] for row in map(json.loads, lines.splitlines())}


def run_callgate() -> Figures:
    [port] = free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.jsonl")
        script.write_text(output(sys.executable, HERE / "load.py", "script"))
        output(HERE / "peer.sh", "model", folder)
        flags = ["--port", str(port), "--served-model-name", "peer", "--engine", "replay", "--replay", str(script)]
        command = [sys.executable, "-m", "callgate", "serve", folder, *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                if not any("is serving at" in line for line in server.stdout):
                    raise SystemExit("Callgate did not start")
                return figures(output(sys.executable, HERE / "load.py", "run", port, "peer", server.pid))
            finally:
                server.terminate()


def run(server: str) -> Figures:
    result = run_callgate() if server == "callgate" else figures(output(HERE / "peer.sh", server, 18_400))
    print(server, result, file=sys.stderr)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=["python", "rust"], default=["python", "rust"])
    options = parser.parse_args()
    servers = ["callgate", *options.peers]
    rounds = [{server: run(server) for server in servers} for _ in range(options.runs)]
    columns = ["workload", *servers, *(f"callgate / {peer}" for peer in options.peers)]
    print("|", " | ".join(columns), "|\n|" + " --- |" * len(columns))
    for workload, unit in UNITS.items():
        runs = [[each[server][workload] for each in rounds] for server in servers]
        medians = list(map(statistics.median, runs))
        cells = [f"{statistics.median(each):.1f} ({min(each):.1f} to {max(each):.1f})" for each in runs]
        ratios = [f"{medians[0] / peer:.2f}" for peer in medians[1:]]
        print("|", " | ".join([f"{workload}, {unit}", *cells, *ratios]), "|")


if __name__ == "__main__":
    main()
