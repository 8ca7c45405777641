"""`callgate status`: a cluster's models, replicas and load."""

import argparse
import os
import sys
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import msgspec

from callgate_router.fleet import Deployment, Fleet

SUMMARY = "show a cluster's models, replicas and load"
_HEADING = ("NAME", "STATUS", "REPLICAS", "RUNNING", "WAITING", "KV CACHE")


def run(words: list[str]) -> int:
    parser = argparse.ArgumentParser("callgate status", description=f"{SUMMARY.capitalize()}.")
    parser.add_argument("url", nargs="?", default="http://127.0.0.1:8000", metavar="URL", help="default: %(default)s")
    parser.add_argument("--key", default=os.environ.get("CALLGATE_ADMIN_KEY", ""), help="default: $CALLGATE_ADMIN_KEY")
    parser.add_argument("--json", action="store_true", help="print one JSON object, for scripts")
    given = parser.parse_args(words)
    url = (given.url if "://" in given.url else f"http://{given.url}").rstrip("/").removesuffix("/v1") + "/admin/status"
    try:
        with urlopen(Request(url, headers={"x-api-key": given.key.strip()}), timeout=30) as response:
            fleet = msgspec.json.decode(response.read(), type=Fleet)
    except (OSError, ValueError, HTTPException) as error:
        needs_key = isinstance(error, HTTPError) and error.code in (401, 403)
        print(f"callgate: {url}: {'give an admin key with --key' if needs_key else error}", file=sys.stderr)
        return 1
    print(msgspec.json.encode(fleet).decode() if given.json else _table(fleet))
    return 0


def _table(fleet: Fleet) -> str:
    deployments = [("(routers)", fleet.routers), *fleet.models.items()]
    rows = [_HEADING, *(row for name, each in deployments for row in _rows(name, each))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, *(f"\n{name}: {each.message}" for name, each in deployments if each.message)])


def _rows(name: str, deployment: Deployment) -> list[tuple[str, ...]]:
    states = ", ".join(f"{count} {state.lower()}" for state, count in deployment.states.items())
    return [
        (name, deployment.status.lower(), states or "0", "", "", ""),
        *((f"  {x.name}", "", "", str(x.running), str(x.waiting), f"{x.kv_cache_usage:.0%}") for x in deployment.loads),
    ]
