"""The `replicas` key, which each model and the router have, and a model's `prefill`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from callgate_router.config.section import Section


class Replicas(Section):
    """The range within which the number of replicas follows the load, and how fast it does."""

    min: int = Field(default=1, ge=0)
    max: int = Field(default=1, ge=1)  # If it is left out, it is `min`, or 1 if that is 0.
    # How many requests, running and waiting, the autoscaler aims to have on each replica.
    target_requests: float | None = Field(default=None, gt=0)
    upscale_delay_s: float = Field(default=5, ge=0)
    downscale_delay_s: float = Field(default=300, ge=0)
    # In an update, the share of new replicas that start before the old ones stop.
    surge_percent: int | None = Field(default=None, ge=0, le=100)

    @classmethod
    def _derive_keys(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"max": keys.get("min") or 1} | keys

    @model_validator(mode="after")
    def _check_min_is_not_above_max(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        return self


class EngineReplicas(Replicas):
    """A model's replicas follow tokens as well. The target that asks for the most of them wins."""

    # The prompt tokens that a replica has still to compute.
    target_queued_tokens: int = Field(default=32_768, ge=1)
    target_first_token_s: float | None = Field(default=None, gt=0)  # It replaces the one above.
    # The share of a replica's cache that is needed by sessions which keep coming back.
    target_cache_fill: float = Field(default=0.6, gt=0)


def _number_as_range(value: object) -> object:
    return {"min": value, "max": value} if isinstance(value, int | str) else value


_FixedCount = Annotated[int, Field(ge=1)]

ReplicaCount = Annotated[
    Replicas, BeforeValidator(_number_as_range, json_schema_input_type=_FixedCount | Replicas)
]
"""`Replicas`, or a plain number, which stands for exactly that many."""

EngineReplicaCount = Annotated[
    EngineReplicas,
    BeforeValidator(_number_as_range, json_schema_input_type=_FixedCount | EngineReplicas),
]


class Prefill(Section):
    """A model's replicas that only read prompts, and hand them to the others."""

    replicas: EngineReplicaCount = EngineReplicas()
    min_tokens: int = Field(default=1024, ge=1)  # A prompt goes there if so many are not cached.
