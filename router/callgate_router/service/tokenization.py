"""The endpoints that turn text into token ids and back. Each runs in one of a tenant's threads."""

from collections.abc import Callable

from callgate_router.apis.anthropic.request import CountTokensBody
from callgate_router.apis.body import decode
from callgate_router.apis.openai.tokenize import DetokenizeBody, TokenizeBody
from callgate_router.apis.serializer import Json
from callgate_router.core.engine import context_overflow
from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, Prompt
from callgate_router.models.model import Model
from callgate_router.models.served_model import ModelVersion
from callgate_router.models.tokenizers.windows import PromptTooLong
from callgate_router.service.router import Router
from callgate_router.tenants.tenant import Tenant

# Clients count a history that is past the context, to learn how much of it they must drop.
_ALWAYS_COUNTED_TOKENS = 2**20


def _count_tokens(router: Router, tenant: Tenant, raw: bytes) -> Json:
    body = decode(raw, CountTokensBody)
    version = router.main_version(body.model, tenant)
    salt = tenant.cache_salt(body.cache_salt)
    ids = _encode(version, prompt=body.to_conversation(), salt=salt)
    return {"input_tokens": len(ids)}


def _tokenize(router: Router, tenant: Tenant, raw: bytes) -> Json:
    body = decode(raw, TokenizeBody)
    version = router.main_version(body.model, tenant)
    salt = tenant.cache_salt(body.cache_salt)
    ids = _encode(version, prompt=body.to_prompt(raw), salt=salt).tolist()
    return {
        "count": len(ids),
        "max_model_len": version.context_length,
        "tokens": ids,
        "token_strs": _spellings(version.model, ids) if body.return_token_strs else None,
    }


def _detokenize(router: Router, tenant: Tenant, raw: bytes) -> Json:
    body = decode(raw, DetokenizeBody)
    return {"prompt": router.main_version(body.model, tenant).model.decode(body.tokens, "tokens")}


def _spellings(model: Model, ids: list[int]) -> list[str]:
    distinct_ids = list(set(ids))  # A string for each of a million tokens would take 60 MB.
    spelling_by_id = dict(zip(distinct_ids, model.tokenizer.spellings(distinct_ids), strict=True))
    return [spelling_by_id[id] for id in ids]


def _encode(version: ModelVersion, prompt: Prompt, salt: str | None) -> Ids:
    context = version.context_length
    try:
        max_tokens = max(2 * context, _ALWAYS_COUNTED_TOKENS)
        return version.model.encode(prompt, salt, max_tokens)
    except PromptTooLong as error:
        param = "messages" if isinstance(prompt, Conversation) else "prompt"
        raise context_overflow(error.size, (error.tokens, context), param) from None


TOKENIZATION_ENDPOINTS: dict[str, Callable[[Router, Tenant, bytes], Json]] = {
    "/v1/messages/count_tokens": _count_tokens,
    "/tokenize": _tokenize,
    "/detokenize": _detokenize,
}
