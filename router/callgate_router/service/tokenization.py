"""The endpoints that turn text into token ids and back. Each gives the body of its response."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.json import encode

from callgate_router.apis.anthropic.request import CountTokensBody
from callgate_router.apis.body import decode
from callgate_router.apis.openai.tokenize import DetokenizeBody, TokenizeBody
from callgate_router.apis.responses.request import ResponsesBody
from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, Prompt
from callgate_router.models.model import Model
from callgate_router.models.served_model import ModelVersion
from callgate_router.models.tokenizers.windows import as_context_overflow
from callgate_router.replies.early_encoding import EarlyEncoder
from callgate_router.service.router import Router
from callgate_router.service.stored_responses import fetch_input
from callgate_router.tenants.tenant import Tenant

# Clients count a history that is past the context, to learn how much of it they must drop.
_ALWAYS_COUNTED_TOKENS = 2**20


async def _count_tokens(router: Router, tenant: Tenant, raw: bytes) -> bytes:
    body = await router.in_thread(tenant, partial(decode, raw, CountTokensBody))
    version = router.main_version(body.model, tenant)
    prompt = await router.in_thread(tenant, body.to_conversation)
    ids = await _encode_prompt(router, tenant, version, prompt=prompt, request_salt=body.cache_salt)
    return encode({"input_tokens": len(ids)})


async def _count_input_tokens(router: Router, tenant: Tenant, raw: bytes) -> bytes:
    body = await router.in_thread(tenant, partial(decode, raw, ResponsesBody))
    version = router.main_version(body.model, tenant)
    input = await fetch_input(router, tenant, body, len(raw))
    prompt = await router.in_thread(tenant, input.to_conversation)
    ids = await _encode_prompt(router, tenant, version, prompt=prompt, request_salt=body.cache_salt)
    return encode({"object": "response.input_tokens", "input_tokens": len(ids)})


async def _tokenize(router: Router, tenant: Tenant, raw: bytes) -> bytes:
    body = await router.in_thread(tenant, partial(decode, raw, TokenizeBody))
    version = router.main_version(body.model, tenant)
    prompt = await router.in_thread(tenant, partial(body.to_prompt, raw))
    ids = await _encode_prompt(router, tenant, version, prompt=prompt, request_salt=body.cache_salt)

    def write_reply() -> bytes:
        tokens = ids.tolist()
        reply = {
            "count": len(tokens),
            "max_model_len": version.context_length,
            "tokens": tokens,
            "token_strs": _spellings(version.model, tokens) if body.return_token_strs else None,
        }
        return encode(reply)

    return await router.in_thread(tenant, write_reply)


async def _detokenize(router: Router, tenant: Tenant, raw: bytes) -> bytes:
    def answer() -> bytes:
        body = decode(raw, DetokenizeBody)
        model = router.main_version(body.model, tenant).model
        return encode({"prompt": model.decode(body.tokens, "tokens")})

    return await router.in_thread(tenant, answer)


def _spellings(model: Model, ids: list[int]) -> list[str]:
    distinct_ids = list(set(ids))  # A string for each of a million tokens would take 60 MB.
    spelling_by_id = dict(zip(distinct_ids, model.tokenizer.spellings(distinct_ids), strict=True))
    return [spelling_by_id[id] for id in ids]


async def _encode_prompt(
    router: Router, tenant: Tenant, version: ModelVersion, prompt: Prompt, request_salt: str | None
) -> Ids:
    max_tokens = max(2 * version.context_length, _ALWAYS_COUNTED_TOKENS)
    early = EarlyEncoder(router.new_history(tenant), tenant, partial(router.in_thread, tenant))
    if encoded := await early.encode(version, prompt, request_salt, max_tokens):
        return encoded.ids
    param = "messages" if isinstance(prompt, Conversation) else "prompt"
    work = partial(version.model.encode, prompt, tenant.cache_salt(request_salt), max_tokens)
    with as_context_overflow(version.context_length, param):
        return await router.in_thread(tenant, work)


TOKENIZATION_ENDPOINTS: dict[str, Callable[[Router, Tenant, bytes], Awaitable[bytes]]] = {
    "/v1/messages/count_tokens": _count_tokens,
    "/v1/responses/input_tokens": _count_input_tokens,
    "/tokenize": _tokenize,
    "/detokenize": _detokenize,
}
