"""`callgate keys new`: make a key, and the digest that the configuration holds in its place."""

import argparse
import json
import secrets

from callgate_router.config.access import digest

SUMMARY = "make a key for a tenant or an admin"


def run(words: list[str]) -> int:
    parser = argparse.ArgumentParser("callgate keys", description="Make a key. It is shown once and stored nowhere.")
    parser.add_argument("action", choices=["new"])
    parser.add_argument("--json", action="store_true", help="print one JSON object, for scripts")
    as_json = parser.parse_args(words).json
    key = f"cg-{secrets.token_urlsafe(32)}"
    if as_json:
        print(json.dumps({"key": key, "digest": digest(key)}))
    else:
        print(f"Give this key to the client. It is not shown again:\n  {key}")
        print(f"Put its digest under a tenant's `keys`, or under `admin_keys`:\n  {digest(key)}")
    return 0
