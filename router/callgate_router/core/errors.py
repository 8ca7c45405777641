"""Callgate's errors: `RequestError` for a client, and `ConfigError` for an operator."""

import logging

from callgate_router.core.request import Task

logger = logging.getLogger(__name__)

_MAX_SHOWN_ID_LENGTH = 100


class RequestError(Exception):
    """A request failed. Each API writes this in its own shape.

    `param` is the field of the request that is to blame, and `status` is the HTTP status.
    """

    def __init__(
        self, message: str, param: str | None = None, status: int = 400, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.status = status
        self.code = code
        self.headers: dict[str, str] = {}
        # For a prompt that does not fit: its length and the context's, in tokens.
        self.overflow: tuple[int, int] | None = None


class EngineLost(RequestError):
    """A replica died or hung while it had the request. Another replica may be tried."""


class EngineDown(RequestError):
    """The replica had already failed when the request came, so the request is not to blame."""


class QueueFull(RequestError):
    """The tenant has as many requests waiting for the model as it may."""


class NoReplica(RequestError):
    """The model's version has no replica, and the request does not wait for one."""


class Declined(RequestError):
    """The router chose this replica on old news, and should choose again."""


class Preempted(RequestError):
    """A batch's generation had to give its slot to an interactive request. It may go on later."""


class ConfigError(ValueError):
    """The operator asked for something that cannot be served."""


def unsupported(param: str, by: str = "Callgate") -> RequestError:
    message = f"`{param}` is not supported by {by}."
    return RequestError(message, param, code="unsupported_parameter")


def wrong_task(task: Task) -> RequestError:
    """The error for a request that a model with this task cannot answer."""
    abilities = {
        "generate": "generates text. Use /v1/chat/completions, /v1/responses or /v1/messages",
        "embed": "makes embeddings. Use /v1/embeddings",
        "score": "scores documents against a query. Use /v1/rerank or /v1/score",
    }
    return RequestError(f"This model only {abilities[task]}.", "model", code="unsupported_task")


def too_large(message: str, param: str | None = None, status: int = 400) -> RequestError:
    return RequestError(message, param, status=status, code="request_too_large")


def not_found(kind: str, id: str, advice: str = "") -> RequestError:
    """The error for an id that names no `kind` of thing, such as "file", of the client's own."""
    message = f"No {kind} has the id {id[:_MAX_SHOWN_ID_LENGTH]!r}. {advice}"
    return RequestError(message.strip(), status=404, code=f"{kind}_not_found")


def server_is_stopping() -> RequestError:
    return RequestError("The server is stopping.", status=503, code="server_stopping")


def unavailable(message: str, error_class: type[RequestError] = RequestError) -> RequestError:
    return error_class(message, status=503, code="engine_unavailable")


def engine_failure() -> RequestError:
    return unavailable("The engine failed before the reply was complete.", EngineLost)


def grammar_dead_end() -> RequestError:
    message = "The reply has reached a place in its grammar where no token fits."
    return RequestError(message, code="invalid_schema")


def describe_error(error: Exception) -> str:
    """Why a model cannot be loaded, for its operator. An unexpected error is named by its class."""
    return str(error) if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"


def queue_is_full() -> RequestError:
    return unavailable("Too many requests are waiting for this model.", QueueFull)


def no_replica() -> RequestError:
    return unavailable("No engine of this model is running.", NoReplica)


def adapter_failure(name: str, cause: str) -> RequestError:
    message = f"The adapter {name} cannot be loaded: {cause}"
    return RequestError(message, "model", status=503, code="adapter_failed")


def parser_failure(cause: Exception) -> RequestError:
    """Log the exception of a parser, such as a plugin's, and give the error for its one request."""
    logger.error("The tool-call parser failed.", exc_info=cause)
    return RequestError(f"The tool-call parser failed with {type(cause).__name__}.", status=500)
