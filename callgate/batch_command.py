"""`callgate batch`: answer a file of requests, with no server."""

import argparse
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from callgate.model_flags import add_engine_flags, add_prompt_flags, command_parser, config_of, read_flags
from callgate_deployments.engines.arguments import UnknownArgument
from callgate_deployments.offline import Offline
from callgate_router.batch.requests import BadLine, read_requests
from callgate_router.batch.results import Results, open_results, result_ids
from callgate_router.batch.run import run_batch
from callgate_router.config.schema import Config
from callgate_router.errors import ConfigError

SUMMARY = "answer a file of requests in OpenAI's batch format"


def run(words: list[str]) -> int:
    parser = _parser()
    given, engine_args = read_flags(parser, words)
    source, target = given.pop("source"), given.pop("output")
    digests, models, total = _survey(source)
    if not given.keys() & {"model", "config"}:
        if not models:
            raise ConfigError(f"no request of {source} names a model: give --model")
        [(given["model"], _)] = models.most_common(1)
    config = config_of(given, engine_args, ["--output"])
    ids = result_ids(digests, config)
    if models and not any(name in models for model in config.models for name in model.names):
        [(name, _)] = models.most_common(1)
        raise ConfigError(f"the requests name the model {name!r}: to answer to that, give --served-model-name")
    try:
        with open_results(target, ids) as results:
            done = len(results.done & ids.keys())
            failed = _run(config, source, results, total, done) if done < total else 0
    except UnknownArgument as error:
        raise ConfigError(error.in_flags(tuple(parser._option_string_actions))) from None
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
        return 130
    print(f"{total - failed} of {total} requests are answered in {target}, {done} by an earlier run.", file=sys.stderr)
    return 1 if failed else 0


def _survey(source: Path) -> tuple[dict[str, bytes], Counter[str], int]:
    """Each request's digest by its `custom_id`, how often each model is named, and how many lines there are."""
    digests, models = {}, Counter[str]()
    bad: list[BadLine] = []
    for request in read_requests(source):
        if isinstance(request, BadLine):
            bad.append(request)
        else:
            digests[request.custom_id] = request.digest
            models.update([request.model] if request.model else [])
    if not digests:
        raise ConfigError(f"{source} has no valid request" + (f". Line {bad[0].line}: {bad[0].problem}" if bad else ""))
    return digests, models, len(digests) + len(bad)


def _run(config: Config, source: Path, results: Results, total: int, done: int) -> int:
    """Return how many lines failed."""
    failed = 0

    def report(line: int, problem: str | None) -> None:
        nonlocal failed
        if problem:
            failed += 1
            progress.write(f"{source}, line {line}: {problem}", file=sys.stderr)
        progress.update()

    print(f"Loading {', '.join(model.model for model in config.models)}", file=sys.stderr)
    with closing(Offline(config)) as offline, tqdm(total=total, initial=done, unit="request") as progress:
        offline.run(run_batch(offline.router, read_requests(source), results, offline.capacity, report))
    return failed


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "batch",
        usage="%(prog)s IN.jsonl -o OUT.jsonl [--model MODEL | --config FILE] [flags]",
        description=f"{SUMMARY[0].upper()}{SUMMARY[1:]}. If OUT has results already, only the other requests run.",
        epilog="Any other flag, such as --max-model-len, goes to the engine and means what it means to vLLM.",
    )
    add = parser.add_argument
    add("source", type=Path, metavar="IN.jsonl")
    add("--output", "-o", type=Path, required=True, metavar="OUT.jsonl")
    add("--model", help="a name on the model hub, or a folder; default: the one that the requests name")
    add_engine_flags(add)
    add_prompt_flags(add)
    return parser
