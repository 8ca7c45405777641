"""A request's sampling parameters, checked against the model and put in terms of its tokens."""

from msgspec.structs import replace

from callgate_router.core.engine import Sampling
from callgate_router.core.errors import RequestError, too_large
from callgate_router.core.request import FIELDS_WITH_TOKEN_IDS, Request
from callgate_router.models.model import Model

# vLLM's sampler has room for no more.
_MAX_BAD_SPELLINGS = 128
_MAX_BAD_TOKENS = 1024


def sampling_for(request: Request, model: Model, room: int) -> Sampling:
    """The client's parameters over the model's. The context has `room` for that many tokens."""
    sampling = Sampling(**model.sampling_defaults | request.sampling)
    for field in FIELDS_WITH_TOKEN_IDS:
        model.check_ids(getattr(sampling, field) or (), field)
    max_tokens = sampling.max_tokens if (sampling.max_tokens or 0) <= room else None
    allowed = room if max_tokens is None else max_tokens
    if sampling.min_tokens > allowed:
        raise RequestError(f"`min_tokens` is above the {allowed} tokens allowed.", "min_tokens")
    end_tokens = () if sampling.ignore_eos else model.end_tokens
    sampling = replace(
        sampling,
        max_tokens=1 if max_tokens == 0 else max_tokens,  # The choice drops that token.
        stop_token_ids=(*sampling.stop_token_ids, *end_tokens),
        bad_words=_spellings(request.bad_words, model),
    )
    if sampling.allowed_token_ids:
        _check_a_token_is_left(sampling)
    return sampling


def _spellings(words: tuple[str, ...], model: Model) -> tuple[tuple[int, ...], ...]:
    """The ids of each word at the start of a text, and after a space."""
    texts = [space + (word.lstrip() or word) for word in words for space in ("", " ")]
    spellings = {tuple(ids) for ids in map(model.tokenizer.encode, texts) if ids}
    if len(spellings) > _MAX_BAD_SPELLINGS or sum(map(len, spellings)) > _MAX_BAD_TOKENS:
        message = (
            f"With and without a space before them, `bad_words` may have {_MAX_BAD_SPELLINGS} "
            f"spellings and {_MAX_BAD_TOKENS} tokens."
        )
        raise too_large(message, "bad_words")
    return tuple(sorted(spellings))


def _check_a_token_is_left(sampling: Sampling) -> None:
    """An engine that may choose no token would choose any."""
    forbidden = {ids[-1] for ids in sampling.bad_words}
    if sampling.min_tokens:
        forbidden.update(sampling.stop_token_ids)
    if forbidden.issuperset(sampling.allowed_token_ids):
        message = "`bad_words` or `min_tokens` can rule out all of `allowed_token_ids`."
        raise RequestError(message, "allowed_token_ids")
