"""How the commands for admins reach a running cluster."""

import argparse
import os
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import msgspec

T = TypeVar("T")
_DEFAULT_URL = "http://127.0.0.1:8000"
_TIMEOUT_S = 60


class AdminError(Exception):
    """The cluster could not be reached, or it refused."""


def add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the cluster's address as the last positional argument, `--key` and `--json`."""
    parser.add_argument(
        "url", nargs="?", default=_DEFAULT_URL, metavar="URL", help="default: %(default)s"
    )
    parser.add_argument(
        "--key",
        default=os.environ.get("CALLGATE_ADMIN_KEY", ""),
        help="an admin key; default: $CALLGATE_ADMIN_KEY",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, for scripts")


class AdminClient:
    """Calls the routes under `/admin`. `server` may be HOST:PORT, or a base URL with `/v1`."""

    def __init__(self, server: str, key: str) -> None:
        server = server if "://" in server else f"http://{server}"
        self._base_url = server.rstrip("/").removesuffix("/v1") + "/admin/"
        self._headers = {"x-api-key": key.strip(), "content-type": "application/json"}

    def call(self, method: str, path: str, answer: type[T], body: bytes | None = None) -> T:
        """Return the decoded answer, or raise `AdminError`."""
        url = self._base_url + path
        try:
            request = Request(url, data=body, headers=self._headers, method=method)
            with urlopen(request, timeout=_TIMEOUT_S) as response:
                return msgspec.json.decode(response.read(), type=answer)
        except HTTPError as error:
            raise AdminError(_describe_refusal(error)) from None
        except (OSError, ValueError, HTTPException) as error:
            raise AdminError(f"{self._base_url}: {error}") from None


def print_json(content: object) -> None:
    print(msgspec.json.encode(content).decode())


def _describe_refusal(error: HTTPError) -> str:
    if error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return "give an admin key with --key"
    with suppress(OSError, ValueError, KeyError, TypeError):
        body: Any = msgspec.json.decode(error.read())
        return str(body["error"]["message"])
    return str(error)
