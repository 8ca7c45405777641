"""Prompts of random ids, and generations for them as a router would build them."""

import random
import uuid

from callgate_router.core.engine import Generation, Sampling
from callgate_router.core.ids import pack_ids
from callgate_router.routing.prefixes import prefixes_of


def random_ids(seed, count):
    """With the same seed, a longer prompt begins with a shorter one."""
    return random.Random(seed).choices(range(1000, 20_000), k=count)


def generation_of(ids, salt=None, max_tokens=1, **fields):
    prompt = pack_ids(ids)
    return Generation(
        id=uuid.uuid4().hex,
        prompt=prompt,
        sampling=Sampling(max_tokens=max_tokens, temperature=0),
        cache_salt=salt,
        prefixes=prefixes_of(prompt, salt),
        **fields,
    )
