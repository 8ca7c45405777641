"""`callgate serve`: flags or a file become a configuration, which is served on this machine."""

import argparse
import os

from callgate.model_flags import add_engine_flags, add_prompt_flags, command_parser, config_of, read_flags
from callgate_deployments.local.supervisor import Launch, supervise
from callgate_router.config.access import Access
from callgate_router.config.loading import parse_config
from callgate_router.config.schema import Config
from callgate_router.errors import ConfigError

SUMMARY = "serve models on this machine"


def run(words: list[str]) -> int:
    return supervise(read_launch(words))


def read_launch(words: list[str]) -> Launch:
    parser = _parser()
    given, engine_args = read_flags(parser, words)
    host, port, proxy = given.pop("host"), given.pop("port"), given.pop("proxy", False)
    keys = given.pop("api_key", None) or os.environ.get("VLLM_API_KEY") or []
    if "source" in given and given.setdefault("model", given["source"]) != given.pop("source"):
        raise ConfigError("the model is given twice, as MODEL and with --model")
    config = config_of(given, engine_args, ["--host", "--port", "--proxy", "--api-key"])
    if "config" not in given:
        return Launch(_with_keys(config, keys), host, port, proxy, tuple(parser._option_string_actions))
    if not config.tenants_file and given["config"].is_file():  # Routers then follow the file itself.
        config = config.model_copy(update=dict(Access()) | {"tenants_file": str(given["config"].absolute())})
    return Launch(_with_keys(config, keys), host, port, proxy)


def _with_keys(config: Config, keys: str | list[str]) -> Config:
    more = parse_config({"models": config.models, "api_keys": keys}).api_keys
    return config.model_copy(update={"api_keys": config.api_keys + more})


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "serve",
        usage="%(prog)s MODEL [flags]\n       %(prog)s --config FILE [--host HOST] [--port PORT]",
        description="Serve models on this machine. Dashes and underscores in flags are the same.",
        epilog="Any other flag, such as --max-model-len, goes to the engine and means what it means to vLLM.",
    )
    add = parser.add_argument
    add("source", nargs="?", metavar="MODEL", help="a name on the model hub, or a folder")
    add("--model", help=argparse.SUPPRESS)
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=_port, default=8000, help="default: %(default)s")
    add("--proxy", action="store_true", help="put Serve's HAProxy in front of the routers")
    add("--api-key", nargs="+", action="extend", metavar="KEY", help="require one of these keys")
    add("--replicas", type=int, metavar="N", help="how many engine replicas run")
    add_engine_flags(add)
    add_prompt_flags(add)
    return parser


def _port(word: str) -> int:
    if not word.isdecimal() or not 0 < int(word) < 2**16:
        raise argparse.ArgumentTypeError(f"{word!r} is not a port from 1 to 65535")
    return int(word)
