"""The fields that every API takes under the same names. Those that its own maker lacks are vLLM's."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from callgate_router.errors import unsupported

Penalty = Annotated[float, Meta(ge=-2, le=2)]
TokenCount = Annotated[int, Meta(ge=1, lt=2**31)]
Salt = Annotated[str, Meta(min_length=1, max_length=128)]
StopString = Annotated[str, Meta(max_length=1024)]
StopStrings = Annotated[list[StopString], Meta(max_length=64)]

_SAMPLING = (
    "min_tokens", "temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty",
    "repetition_penalty", "seed", "logit_bias", "stop_token_ids", "ignore_eos",
)  # fmt: skip


class SamplingFields(Struct, kw_only=True):
    model: str | None = None
    stream: bool | None = None
    cache_salt: Salt | None = None

    min_tokens: Annotated[int, Meta(ge=0)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    repetition_penalty: Annotated[float, Meta(ge=0.001, le=1000)] | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    logit_bias: Annotated[dict[int, Annotated[float, Meta(ge=-100, le=100)]], Meta(max_length=1024)] | None = None
    stop_token_ids: Annotated[tuple[int, ...], Meta(max_length=64)] | None = None
    ignore_eos: bool | None = None

    def refuse(self, *fields: str) -> None:
        for field in fields:
            if getattr(self, field):
                raise unsupported(field)

    def sampling(self, **more: int | None) -> dict[str, Any]:
        given = {field: getattr(self, field) for field in _SAMPLING} | more
        if self.top_p == 0:  # Only the likeliest token, which vLLM has another spelling for.
            given.update(top_p=1.0, top_k=1)
        return {field: value for field, value in given.items() if value is not None}
