"""`callgate batch` answers a file of requests in this process, with no server."""

import argparse
import sys
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from callgate.cli.flags.model import (
    ENGINE_FLAGS_HELP,
    add_engine_flags,
    add_prompt_flags,
    config_from_flags,
)
from callgate.cli.flags.reading import command_parser, flag_names, read_flags
from callgate.cli.flags.server import QUIET_FLAGS
from callgate_deployments.engines.arguments import UnknownArgument
from callgate_deployments.local.offline import OfflineRouter
from callgate_router.batch.requests import BadLine, read_requests
from callgate_router.batch.results import ResultsFile, open_results, result_ids
from callgate_router.batch.run import run_batch
from callgate_router.config.schema import Config
from callgate_router.core.errors import ConfigError

SUMMARY = "answer a file of requests in OpenAI's batch format"
_EXIT_INTERRUPTED = 130  # The status that shells give to a command that Ctrl-C ended.


@dataclass(frozen=True)
class _BatchInput:
    """What a first pass over the input file found, before any model is loaded."""

    path: Path
    digests: dict[str, bytes]  # Of each valid request, by its `custom_id`.
    requests_by_model: Counter[str]  # Requests that name no model are not counted.
    total: int  # Valid requests and bad lines.

    @property
    def most_named_model(self) -> str:
        [(name, _)] = self.requests_by_model.most_common(1)
        return name


def run(words: list[str]) -> int:
    """Answer the requests that have no answer in the output yet. Return 1 if any of them failed."""
    parser = _parser()
    options, engine_args = read_flags(parser, words)
    output_path = options.pop("output")
    batch = _scan_input(options.pop("source"))
    if "model" not in options and "config" not in options:
        if not batch.requests_by_model:
            raise ConfigError(f"no request of {batch.path} names a model: give --model")
        options["model"] = batch.most_named_model
    config = config_from_flags(options, engine_args, allowed_with_file=["--output"])
    _check_model_names(batch, config)

    ids = result_ids(batch.digests, config)
    failed = 0
    try:
        with open_results(output_path, ids) as results:
            answered_before = len(results.answered_ids & ids.keys())
            if answered_before < batch.total:
                failed = _answer_remaining(config, batch, results, answered_before=answered_before)
    except UnknownArgument as error:
        raise ConfigError(error.in_flags(flag_names(parser))) from None
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
        return _EXIT_INTERRUPTED
    print(
        f"{batch.total - failed} of {batch.total} requests are answered in {output_path}, "
        f"{answered_before} by an earlier run.",
        file=sys.stderr,
    )
    return 1 if failed else 0


def _scan_input(path: Path) -> _BatchInput:
    """Read the whole input once. Raise `ConfigError` if it has no valid request."""
    digests = {}
    requests_by_model = Counter[str]()
    bad_lines = []
    for request in read_requests(path):
        if isinstance(request, BadLine):
            bad_lines.append(request)
            continue
        digests[request.custom_id] = request.digest
        if request.model:
            requests_by_model[request.model] += 1
    if not digests:
        message = f"{path} has no valid request"
        if bad_lines:
            message += f". Line {bad_lines[0].line}: {bad_lines[0].problem}"
        raise ConfigError(message)
    return _BatchInput(
        path=path,
        digests=digests,
        requests_by_model=requests_by_model,
        total=len(digests) + len(bad_lines),
    )


def _check_model_names(batch: _BatchInput, config: Config) -> None:
    """Raise `ConfigError` if the requests name models, and none of those would be served."""
    if batch.requests_by_model and set(config.served_names).isdisjoint(batch.requests_by_model):
        raise ConfigError(
            f"the requests name the model {batch.most_named_model!r}: "
            "to answer to that, give --served-model-name"
        )


def _answer_remaining(
    config: Config, batch: _BatchInput, results: ResultsFile, *, answered_before: int
) -> int:
    """Load the models and run the batch under a progress bar. Return how many lines failed."""
    failed = 0

    def report(line: int, problem: str | None) -> None:
        nonlocal failed
        if problem:
            failed += 1
            progress.write(f"{batch.path}, line {line}: {problem}", file=sys.stderr)
        progress.update()

    print(f"Loading {', '.join(model.model for model in config.models)}", file=sys.stderr)
    with (
        closing(OfflineRouter(config)) as offline,
        tqdm(total=batch.total, initial=answered_before, unit="request") as progress,
    ):
        answering = run_batch(
            router=offline.router,
            requests=read_requests(batch.path),
            results=results,
            concurrency=offline.capacity,
            on_progress=report,
        )
        offline.run(answering)
    return failed


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "batch",
        usage="%(prog)s IN.jsonl -o OUT.jsonl [--model MODEL | --config FILE] [flags]",
        description=(
            "Answer a file of requests in OpenAI's batch format. "
            "If OUT has results already, only the other requests run."
        ),
        epilog=ENGINE_FLAGS_HELP,
    )
    add = parser.add_argument
    add("source", type=Path, metavar="IN.jsonl")
    add("--output", "-o", type=Path, required=True, metavar="OUT.jsonl")
    add(
        "--model",
        help="a name on the model hub, or a folder; default: the one that the requests name",
    )
    add(*QUIET_FLAGS, dest="always_on", action="store_true", help=argparse.SUPPRESS)
    add_engine_flags(add)
    add_prompt_flags(add)
    return parser
