"""`callgate keys new` makes an API key, and the digest that a configuration holds in its place."""

import argparse
import json
import secrets

from callgate_router.config.access import key_digest

SUMMARY = "make a key for a tenant or an admin"
_RANDOM_BYTES = 32


def run(words: list[str]) -> int:
    """Print a new key and its digest."""
    parser = argparse.ArgumentParser(
        prog="callgate keys", description="Make a key. It is shown once and stored nowhere."
    )
    parser.add_argument("action", choices=["new"])
    parser.add_argument("--json", action="store_true", help="print one JSON object, for scripts")
    options = parser.parse_args(words)

    key = f"cg-{secrets.token_urlsafe(_RANDOM_BYTES)}"
    if options.json:
        print(json.dumps({"key": key, "digest": key_digest(key)}))
    else:
        print(f"Give this key to the client. It is not shown again:\n  {key}")
        print(
            f"Put its digest under a tenant's `keys`, or under `admin_keys`:\n  {key_digest(key)}"
        )
    return 0
