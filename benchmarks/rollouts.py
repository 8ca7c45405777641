"""This benchmark samples tool loops on real vLLM, with and without `exact_history`.

It fails unless, with it, every prompt extends the one before, and the returned logprobs are those
of one pass over each loop's final sequence. Further arguments are flags of `callgate serve`.
"""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from urllib.parse import urlsplit

from benchmarks.real_servers import serving
from benchmarks.tables import print_heading, print_row
from tests.support.models import GRANITE
from tests.support.rollouts import extensions, logprob_errors, rollout
from tests.support.servers import Client

_TURNS = 5
_MAX_TOKENS = 40
_AT_ONCE = 25
_TOLERANCE = 0.01  # For rounding, which depends on how the engine has batched the tokens.
_FLAGS = [
    *("--served-model-name", "m", "--dtype", "float32", "--enforce-eager", "--block-size", "32"),
    *("--max-model-len", "1024", "--max-num-batched-tokens", "512", "--disable-log-requests"),
]


def sample(client, pool, loops, exact):
    """Print a row for the loops, and return them."""
    fields = {"max_tokens": _MAX_TOKENS, "exact_history": exact, "cache_salt": f"exact: {exact}"}
    rollouts = list(pool.map(partial(rollout, client, turns=_TURNS, **fields), range(loops)))
    steps = list(chain(*rollouts))
    extended = list(chain(*map(extensions, rollouts)))
    print_row(
        "On" if exact else "Off",
        f"{sum(step.has_calls for step in steps)} of {len(steps)}",
        f"{sum(extended)} of {len(extended)}",
        f"{sum(all(extensions(each)) for each in rollouts)} of {loops}",
        sum(len(step.prompt) for step in steps),
        sum(len(step.prompt) - step.cached_tokens for step in steps),
    )
    return rollouts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--loops", type=int, default=100)
    options, flags = parser.parse_known_args()
    with (
        serving("callgate", options.model, _FLAGS + flags) as url,
        ThreadPoolExecutor(_AT_ONCE) as pool,
    ):
        client = Client(urlsplit(url).port)
        client.http.timeout = None
        print_heading(
            *("`exact_history`", "Replies with calls", "Prompts that extend the last"),
            *("Loops that are one sequence", "Prompt tokens", "Of those, computed"),
        )
        exact = sample(client, pool, options.loops, exact=True)
        sample(client, pool, options.loops, exact=False)
        errors = [error for steps in exact for error in logprob_errors(client, steps, "m")]
    print(
        f"\nOver {len(errors)} tokens, the logprobs differ from one pass by "
        f"{statistics.mean(errors):.1e} on average, and by {max(errors):.1e} at most."
    )
    if not all(chain(*map(extensions, exact))) or max(errors) > _TOLERANCE:
        raise SystemExit("FAILED")


if __name__ == "__main__":
    main()
