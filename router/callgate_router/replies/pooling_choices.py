"""Building the choices of a request for embeddings or scores: one for each input."""

from callgate_router.core.engine import Generation, Pooling, Sampling, new_order_id
from callgate_router.core.errors import too_large
from callgate_router.core.request import Request
from callgate_router.models.pooling.inputs import InputEncoder
from callgate_router.models.served_model import ModelVersion
from callgate_router.replies.choice import Choice
from callgate_router.replies.choice_builder import MAX_TOKENS_OF_ALL_CHOICES
from callgate_router.replies.detokenizer import Detokenizer
from callgate_router.tenants.tenant import Tenant


def pooling_choices(request: Request, version: ModelVersion, tenant: Tenant) -> list[Choice]:
    """Tokenize the inputs. This is the slow part, so it runs in a thread."""
    model, options = version.model, request.pooling
    assert options
    assert model.pooler
    dimensions = model.pooler.check_dimensions(options.dimensions)
    encoder = InputEncoder(model, options, version.context_length)
    salt = tenant.cache_salt(request.cache_salt)
    detokenizer = Detokenizer(model.tokenizer, frozenset(), continues=True)  # It gets no token.
    choices = []
    tokens = 0
    for index, prompt in enumerate(request.prompts):
        ids, document_start = encoder.encode(index, prompt)
        tokens += len(ids)
        if tokens > MAX_TOKENS_OF_ALL_CHOICES:
            message = f"The inputs have over {MAX_TOKENS_OF_ALL_CHOICES} tokens in all."
            raise too_large(message, options.param)
        generation = Generation(
            id=new_order_id(),
            prompt=ids,
            sampling=Sampling(),
            cache_salt=salt,
            tenant=tenant.name,
            weight=tenant.weight,
            pooling=Pooling(dimensions, options.use_activation, document_start),
            adapter=version.adapter,
            priority=request.priority,
            in_background=tenant.in_background,
        )
        choices.append(Choice(generation, stop_strings=None, detokenizer=detokenizer))
    return choices
