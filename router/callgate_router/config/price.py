"""The keys of a model's `price`."""

from typing import Annotated

from pydantic import Field

from callgate_router.config.section import Section
from callgate_router.core.events import Usage

_Amount = Annotated[float, Field(ge=0, le=10**9)]


class Price(Section):
    """What a million tokens cost, in any one currency."""

    input: _Amount = 0
    cached_input: _Amount | None = None  # With None, it is `input`.
    output: _Amount = 0

    def cost_of(self, usage: Usage) -> float:
        cached_input = self.input if self.cached_input is None else self.cached_input
        millionths = (
            (usage.prompt_tokens - usage.cached_tokens) * self.input
            + usage.cached_tokens * cached_input
            + usage.output_tokens * self.output
        )
        return millionths / 10**6
