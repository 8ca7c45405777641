"""These are the flags of `callgate serve` that concern the server, such as its address and keys.

Unlike the flags of a model, they can be combined with a configuration file.
"""

import argparse
import json
import os
from collections.abc import Callable
from itertools import chain
from typing import Any

from callgate_router.config.loading import parse_config
from callgate_router.config.schema import Config
from callgate_router.core.errors import ConfigError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
_MAX_PORT = 65535

_TLS_KEYS = ("ssl_certfile", "ssl_keyfile", "ssl_ca_certs", "ssl_cert_reqs", "ssl_ciphers")
_CORS_LIST_KEYS = ("allowed_origins", "allowed_methods", "allowed_headers")
QUIET_FLAGS = ("--disable-log-requests", "--disable-uvicorn-access-log")
# The names under which argparse stores the flags of this module.
SERVER_KEYS = (
    "host",
    "port",
    "proxy",
    "api_key",
    "state_dir",
    "database",
    "enable_log_requests",
    "disable_log_requests",
    *_TLS_KEYS,
    *_CORS_LIST_KEYS,
    "allow_credentials",
)


def add_server_flags(add: Callable[..., Any]) -> None:
    """Declare the server's flags. `add` is a parser's `add_argument`."""
    add("--host", help=f"default: {DEFAULT_HOST}")
    add("--port", type=_parse_port, help=f"default: {DEFAULT_PORT}")
    add(
        "--proxy",
        action=argparse.BooleanOptionalAction,
        help="put Serve's HAProxy in front of the routers",
    )
    add(
        "--state-dir",
        metavar="FOLDER",
        help="where the database and the logs are kept; default: $XDG_STATE_HOME/callgate/PORT",
    )
    add("--database", metavar="URL", help="postgresql://…, or none; default: SQLite in --state-dir")
    add(
        "--enable-log-requests",
        action=argparse.BooleanOptionalAction,
        help="keep prompts and raw output for `callgate inspect`, except those of tenants",
    )
    add(*QUIET_FLAGS, action="store_true", help="do not print a line for each request")
    add("--api-key", nargs="+", action="extend", metavar="KEY", help="require one of these keys")
    add(
        "--ssl-certfile",
        metavar="FILE",
        help="serve HTTPS with this certificate, and follow its renewals",
    )
    add("--ssl-keyfile", metavar="FILE")
    add("--ssl-ca-certs", metavar="FILE", help="the authority of clients' certificates")
    add(
        "--ssl-cert-reqs",
        type=int,
        metavar="0|1|2",
        help="a client's certificate is ignored, optional or required",
    )
    add("--ssl-ciphers", metavar="LIST", help="for TLS 1.2")
    for name, default in (("origins", "none"), ("methods", "all"), ("headers", "all")):
        add(
            f"--allowed-{name}",
            type=_parse_string_list,
            nargs="+",
            metavar="JSON",
            help=f"a list, for CORS; default: {default}",
        )
    add("--allow-credentials", action=argparse.BooleanOptionalAction, help="for CORS")


def with_server_flags(config: Config, options: dict[str, Any]) -> Config:
    """Return the configuration with the server's flags applied.

    A flag replaces the file's key, except that API keys are added to those of the file.
    """
    router = config.router.model_dump()
    tls = (router["tls"] or {}) | _tls_keys(options)
    if any(tls.values()):
        if "certfile" not in tls:
            raise ConfigError("the --ssl flags need --ssl-certfile")
        router["tls"] = tls
    router["cors"] |= _cors_keys(options)
    api_keys = options.get("api_key") or os.environ.get("VLLM_API_KEY") or []
    keys = {
        "router": router,
        "state_dir": options.get("state_dir", config.state_dir),
        "database": options.get("database", config.database),
        "capture": options.get("enable_log_requests", config.capture),
        "log_requests": False if options.get("disable_log_requests") else config.log_requests,
    }

    # `model_copy` validates nothing, so the new values go through `parse_config` first.
    validated = parse_config({"models": config.models, "api_keys": api_keys, **keys})
    update = {key: getattr(validated, key) for key in keys}
    return config.model_copy(update=update | {"api_keys": config.api_keys + validated.api_keys})


def _tls_keys(options: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of `router.tls` that the flags set."""
    return {key.removeprefix("ssl_"): options[key] for key in _TLS_KEYS if key in options}


def _cors_keys(options: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of `router.cors` that the flags set."""
    cors: dict[str, Any] = {}
    for key in _CORS_LIST_KEYS:
        if key in options:
            cors[key] = list(chain.from_iterable(options[key]))  # Each word gave a list.
    if "allow_credentials" in options:
        cors["allow_credentials"] = options["allow_credentials"]
    return cors


def _parse_port(word: str) -> int:
    if not word.isdecimal() or not 1 <= int(word) <= _MAX_PORT:
        raise argparse.ArgumentTypeError(f"{word!r} is not a port from 1 to {_MAX_PORT}")
    return int(word)


def _parse_string_list(word: str) -> list[str]:
    """Read a JSON list, as vLLM takes it. Any other word is a list of that one string."""
    if not word.lstrip().startswith("["):
        return [word]
    try:
        return list(json.loads(word))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{word} is not a JSON list: {error}") from None
