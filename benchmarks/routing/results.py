"""This module sums up the turns of one run."""

import statistics
from itertools import takewhile
from typing import NamedTuple

from benchmarks.routing.traces import BLOCK_TOKENS, Turn
from benchmarks.tables import median_and_range, print_heading, print_row


class Served(NamedTuple):
    turn: Turn
    sent_at: float
    first_token_s: float
    cached_tokens: int


class Result(NamedTuple):
    turns: int
    mean_s: float  # These three are of the time to the first token.
    p90_s: float
    p99_s: float
    hit_percent: float
    computed_ratio: float  # To what an endless cache would compute for the same turns.


def summarize(served):
    seen = set()
    unavoidable = 0
    for each in sorted(served, key=lambda each: each.sent_at):
        known = len(list(takewhile(seen.__contains__, each.turn.blocks)))
        unavoidable += each.turn.prompt_tokens - known * BLOCK_TOKENS
        seen.update(each.turn.blocks)
    prompt_tokens = sum(each.turn.prompt_tokens for each in served)
    cached_tokens = sum(each.cached_tokens for each in served)
    times = [each.first_token_s for each in served]
    percentiles = statistics.quantiles(times, n=100)
    return Result(
        turns=len(served),
        mean_s=statistics.mean(times),
        p90_s=percentiles[89],
        p99_s=percentiles[98],
        hit_percent=100 * cached_tokens / prompt_tokens,
        computed_ratio=(prompt_tokens - cached_tokens) / unavoidable,
    )


def print_results_heading(*titles):
    print()
    figures = ("Turns", "Mean, s", "p90, s", "p99, s", "Hits, %", "Computed, to endless")
    print_heading(*titles, *figures, "Mean, to the hash's", "p90, to the hash's")


def print_results(labels, results, baseline=None):
    """Print a row for some runs. Each is compared with the `baseline` of the same number."""
    columns = zip(*results, strict=True)
    cells = map(median_and_range, columns, (0, 2, 2, 1, 1, 2))
    ratios = ["", ""]
    if baseline:
        pairs = list(zip(results, baseline, strict=True))
        means = [own.mean_s / other.mean_s for own, other in pairs]
        p90s = [own.p90_s / other.p90_s for own, other in pairs]
        ratios = [median_and_range(means, 2), median_and_range(p90s, 2)]
    print_row(*labels, *cells, *ratios)
