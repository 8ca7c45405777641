"""Reads the few of vLLM's arguments, in a model's `engine_args`, that Callgate needs too."""

import logging
import re
from collections.abc import Set
from typing import Any

from callgate_router.config.section import normalize_keys

logger = logging.getLogger(__name__)

_TOKEN_COUNT = re.compile(r"(?P<number>\d+(?:\.\d+)?)(?P<unit>[kKmM]?)")
_UNITS = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}  # As vLLM reads them.


def lift_model_keys(model: dict[str, Any], model_keys: Set[str]) -> dict[str, Any]:
    """Return a model's keys, with the `engine_args` that are among `model_keys` moved up to them.

    Arguments such as `tensor_parallel_size` concern the router or the placement as well as vLLM, so
    they are keys of the model. An operator may give them in either place.
    """
    keys = dict(model)
    arguments = normalize_keys(model["engine_args"])
    for key in arguments.keys() & model_keys:
        value = arguments.pop(key)
        if keys.setdefault(key, value) != value:
            raise ValueError(f"{key} is given twice, here and in engine_args")
    if "max_num_seqs" in arguments:
        max_num_seqs = arguments.pop("max_num_seqs")
        max_running_requests = keys.get("max_running_requests", max_num_seqs)
        keys["max_running_requests"] = _merge_limits(max_running_requests, max_num_seqs)
    keys["engine_args"] = arguments
    return keys


def parse_max_model_len(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments, with a `max_model_len` such as "32K" turned into a number."""
    text = str(arguments.get("max_model_len", "auto"))
    if text in ("auto", "-1"):  # Both leave the length to vLLM.
        return arguments
    if count := _TOKEN_COUNT.fullmatch(text):
        tokens = int(float(count["number"]) * _UNITS[count["unit"]])
        if tokens >= 1:
            return arguments | {"max_model_len": tokens}
    raise ValueError(f"max_model_len is {text!r}, not a number of tokens such as 32768 or 32K")


def _merge_limits(max_running_requests: object, max_num_seqs: object) -> object:
    """Return the lower of two values that set the same limit, with a warning if they differ."""
    if not (isinstance(max_running_requests, int) and isinstance(max_num_seqs, int)):
        return max_running_requests  # Neither has been validated yet.
    if max_running_requests == max_num_seqs:
        return max_running_requests
    lower = min(max_running_requests, max_num_seqs)
    logger.warning("max_running_requests and max_num_seqs are one number, so both are %d.", lower)
    return lower
