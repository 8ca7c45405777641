#!/usr/bin/env bash
# This script measures one of vLLM's front ends, the peers that Callgate is compared with.
#
#   peer.sh rust|python PORT   run load.py against that front end, on top of mock_vllm_core.py
#   peer.sh model DIR          only make the model's folder, which has no weights
#
# It uses PORT and PORT+1. The CPU of the front end and of the mock is summed.
# $PYTHON is a Python that has vllm, aiohttp and psutil.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}
die() { echo "peer.sh: $*" >&2; exit 1; }

# make_model DIR: copy a small model's files, and give it a context that fits the agent workload.
make_model() {
  "$python" - "$1" <<'PY'
import json
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for name in (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
):
    shutil.copyfile(hf_hub_download("ibm-granite/granite-4.0-350m", name), folder / name)
config_file = folder / "config.json"
config = json.loads(config_file.read_text()) | {"max_position_embeddings": 131072}
config_file.write_text(json.dumps(config, indent=2))
PY
}

case "$#:${1:-}" in
  2:model) make_model "$2"; exit ;;
  2:rust | 2:python) [[ $2 =~ ^[1-9][0-9]*$ ]] || die "PORT must be a number" ;;
  *) die "usage: peer.sh rust|python PORT, or peer.sh model DIR" ;;
esac
port=$2
handshake=$(($2 + 1))
work=$(mktemp -d)

# End the background jobs, and show the end of their logs if this script failed.
stop() {
  local status=$?
  jobs -pr | xargs -r kill 2> /dev/null || true
  wait
  ((status == 0)) || tail -n 30 "$work"/*.log >&2 2> /dev/null || true
  rm -rf "$work"
}
trap stop EXIT
trap 'exit 130' INT TERM

# start NAME COMMAND...: run it in the background for 15 minutes at most, with its log in NAME.log.
# It is killed if it has not ended 10 seconds after being told to.
start() {
  timeout --kill-after 10 900 "${@:2}" > "$work/$1.log" 2>&1 &
}

"$python" - "$port" "$handshake" <<'PY' || die "port $port or $handshake is not free"
import socket
import sys

for port in sys.argv[1:]:
    socket.create_server(("127.0.0.1", int(port))).close()
PY
make_model "$work/model"
"$python" "$here/load.py" script > "$work/script.jsonl"

export VLLM_TARGET_DEVICE=cpu VLLM_HOST_IP=127.0.0.1
export VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 HF_HUB_OFFLINE=1
# With no local data-parallel rank, the front end starts no engine and waits for the mock instead.
options=(
  serve "$work/model" --served-model-name peer --host 127.0.0.1 --port "$port"
  --tool-call-parser hermes --disable-uvicorn-access-log
  --data-parallel-size 1 --data-parallel-size-local 0
  --data-parallel-address 127.0.0.1 --data-parallel-rpc-port "$handshake"
)
if [[ $1 == rust ]]; then
  package=$("$python" -c '
from importlib.metadata import distribution

print(distribution("vllm").locate_file("vllm"))')
  start front "$package/vllm-rs" "${options[@]}"
else
  # This is `vllm serve` without the CPU platform's checks of the engine. They demand Triton, and no
  # engine runs in this process.
  start front "$python" -c '
from vllm.entrypoints.cli.main import main
from vllm.platforms import current_platform

type(current_platform).check_and_update_config = lambda *_: None
main()' "${options[@]}" --enable-auto-tool-choice
fi
front=$!
start mock "$python" "$here/mock_vllm_core.py" \
  "$work/model/tokenizer.json" "$work/script.jsonl" "$handshake"
mock=$!

health=http://127.0.0.1:$port/health
until curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "$health"; do
  kill -0 "$front" 2> /dev/null || die "the front end stopped"
  kill -0 "$mock" 2> /dev/null || die "the mock stopped"
  sleep 0.5
done
# It runs in the background, since the shell handles a signal only while it is in `wait`.
"$python" "$here/load.py" run "$port" peer "$front" "$mock" &
wait $!
