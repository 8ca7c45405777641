"""Refusing a request that does not fit its model's context."""

from callgate_router.core.errors import RequestError


def check_context(
    prompt_tokens: int, max_tokens: int | None, context_length: int, param: str
) -> None:
    """Refuse a request that does not fit the context."""
    if prompt_tokens + (max_tokens or 1) <= context_length:
        return
    if max_tokens:
        size = f"{prompt_tokens} tokens, and you requested {max_tokens} more for the completion"
    else:
        size = f"{prompt_tokens} tokens, which leaves no room"
    raise context_overflow(size, overflow=(prompt_tokens, context_length), param=param)


def context_overflow(
    size: str,
    overflow: tuple[int, int],
    param: str,
    advice: str = "shorten the prompt or the completion",
) -> RequestError:
    """The error for a prompt that has this `size`, in words. See `RequestError.overflow`.

    Agents look for this wording and this code, and then shorten their history.
    """
    _, context_length = overflow
    error = RequestError(
        f"This model's maximum context length is {context_length} tokens. "
        f"However, your prompt has {size}. Please {advice}.",
        param,
        code="context_length_exceeded",
    )
    error.overflow = overflow
    return error
