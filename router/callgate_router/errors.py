"""The two ways in which Callgate says no: to a request, and to an operator's configuration."""

import logging
from collections.abc import Iterable
from difflib import get_close_matches

logger = logging.getLogger(__name__)


class RequestError(Exception):
    """A request failed. Each API writes this in its own shape."""

    def __init__(self, message: str, param: str | None = None, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.status = status
        self.code = code
        self.headers: dict[str, str] = {}
        self.overflow: tuple[int, int] | None = None  # The prompt's tokens and the context's, if it does not fit.
        self.model = ""  # Its configured name, if the request got that far.


def unsupported(param: str, by: str = "Callgate") -> RequestError:
    return RequestError(f"`{param}` is not supported by {by}.", param, code="unsupported_parameter")


def unavailable(message: str, kind: type[RequestError] = RequestError) -> RequestError:
    return kind(message, status=503, code="engine_unavailable")


class EngineLost(RequestError):
    """A replica died or hung with the request on it. Another one may be tried."""


class EngineGone(RequestError):
    """The replica had failed before the request came, so the request is not to blame."""


def engine_failure() -> RequestError:
    return unavailable("The engine failed before the reply was complete.", EngineLost)


def queue_is_full() -> RequestError:
    return unavailable("Too many requests are waiting for this model.")


def parser_failure(cause: Exception) -> RequestError:
    """A plugin's parser can raise. That fails one request alone."""
    logger.error("The tool-call parser failed.", exc_info=cause)
    return RequestError(f"The tool-call parser failed with {type(cause).__name__}.", status=500)


class ConfigError(ValueError):
    """The operator asked for something that cannot be served."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown word, naming the nearest known one."""
    nearest = get_close_matches(word, list(known), n=1, cutoff=0.5)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
