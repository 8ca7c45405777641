"""An engine whose context is shorter than the model's files say, as when vLLM fits it to memory."""

import pytest
from msgspec.structs import replace

from callgate_router.core.context import check_context
from tests.support.engines import local_engine
from tests.support.samples import user
from tests.support.servers import router

CONTEXT = 100
TOO_LONG = user("#hello" + " word" * CONTEXT)


class Shortened:
    """It refuses what does not fit, as the vLLM engine does, whether or not its `Hello` said so."""

    def __init__(self, model, says_so):
        self._engine = local_engine(model)
        if says_so:
            self.info = replace(self._engine.info, context_length=CONTEXT)

    async def generate(self, generation, emit):
        check_context(
            prompt_tokens=len(generation.prompt),
            max_tokens=generation.sampling.max_tokens,
            context_length=CONTEXT,
            param="prompt",
        )
        await self._engine.generate(generation, emit)


@pytest.mark.parametrize("says_so", [True, False])
def test_agents_hear_of_the_overflow_in_the_words_that_they_look_for(replayed, says_so):
    with router(replayed, make_engine=lambda model: Shortened(model, says_so)) as server:
        refusal = server.http.post("/v1/messages", json={"messages": TOO_LONG, "max_tokens": 5})
        assert refusal.json()["error"]["message"].endswith(f" tokens > {CONTEXT} maximum")
        *_, failed = server.events("/v1/responses", input=TOO_LONG)
        assert failed["response"]["error"]["code"] == "context_length_exceeded"


def test_the_router_goes_by_the_context_that_the_engine_said(replayed):
    with router(replayed, make_engine=lambda model: Shortened(model, says_so=True)) as server:
        assert server.http.get("/v1/models/m").json()["max_model_len"] == CONTEXT
        body = {"messages": user("#hello"), "max_tokens": 1000}
        assert server.http.post("/v1/messages", json=body).json()["stop_reason"] == "end_turn"
