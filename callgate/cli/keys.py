"""`callgate keys` has a cluster issue, list and revoke API keys, or makes one for a file."""

import argparse
from urllib.parse import quote

import msgspec

from callgate.cli.admin_client import AdminClient, add_cluster_arguments, print_json
from callgate.cli.terminal import align_columns
from callgate_router.apis.serializer import Json
from callgate_router.config.keys import key_digest, new_key

SUMMARY = "make, list or revoke API keys"
_COLUMNS = ("id", "tenant", "name", "status", "created", "expires", "created_by")
_TIME_COLUMNS = ("created", "expires")


def run(words: list[str]) -> int:
    """Run one of the three actions."""
    first_reading, _ = _parser(takes_id=False).parse_known_args(words)
    parser = _parser(takes_id=first_reading.action == "revoke")
    options = parser.parse_intermixed_args(words)
    client = AdminClient(options.url, options.key)
    if options.action != "new" and (options.name or options.expires):
        parser.error("--name and --expires are for `callgate keys new`")
    if options.action == "list":
        answer, text = _list(client, options.tenant)
    elif options.action == "revoke":
        answer = client.call("DELETE", f"keys/{quote(options.id, safe='')}", Json)
        text = f"The key {answer['name']} of {answer['tenant']} is revoked."
    elif options.tenant is not None:
        answer, text = _issue(client, options)
    elif options.name or options.expires or options.url != parser.get_default("url"):
        parser.error("a key that the cluster issues needs --tenant")
    else:
        answer, text = _make_for_a_file()
    if options.json:
        print_json(answer)
    else:
        print(text)
    return 0


def _make_for_a_file() -> tuple[Json, str]:
    key = new_key()
    text = (
        f"Give this key to the client. It is not shown again:\n  {key}\n"
        f"Put its digest under a tenant's `keys`, or under `admin_keys`:\n  {key_digest(key)}"
    )
    return {"key": key, "digest": key_digest(key)}, text


def _issue(client: AdminClient, options: argparse.Namespace) -> tuple[Json, str]:
    body = {"tenant": options.tenant, "name": options.name, "expires": options.expires}
    answer = client.call("POST", "keys", Json, msgspec.json.encode(body))
    text = (
        f"Give this key to the client. It is not shown again:\n  {answer['key']}\n"
        f"It works now. To end it, run `callgate keys revoke {answer['id']}`."
    )
    return answer, text


def _list(client: AdminClient, tenant: str | None) -> tuple[Json, str]:
    answer = client.call("GET", "keys", Json)
    answer["data"] = [key for key in answer["data"] if tenant in (None, key["tenant"])]
    rows = [[column.upper().replace("_", " ") for column in _COLUMNS]]
    rows += [[_cell(key, column) for column in _COLUMNS] for key in answer["data"]]
    return answer, "\n".join(align_columns(rows))


def _cell(key: Json, column: str) -> str:
    value: str = key[column] or "never"
    return value[: len("2027-06-30T12:00")].replace("T", " ") if column in _TIME_COLUMNS else value


def _parser(takes_id: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="callgate keys",
        usage=(
            "%(prog)s new\n"
            "       %(prog)s new --tenant TENANT [--name NAME] [--expires DATE] [URL]\n"
            "       %(prog)s list [--tenant TENANT] [URL]\n"
            "       %(prog)s revoke ID [URL]"
        ),
        description=(
            "With --tenant, a running cluster issues the new key. Without it, the key is stored "
            "nowhere, and you put its digest into a file."
        ),
    )
    add = parser.add_argument
    add("action", choices=["new", "list", "revoke"])
    if takes_id:
        add("id", metavar="ID")
    add_cluster_arguments(parser)
    add("--tenant")
    add("--name", help="what usage records call the key")
    add("--expires", metavar="DATE", help="its last day in UTC, a time, or a lifetime such as 90d")
    return parser
