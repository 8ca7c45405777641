"""The Completions API, which takes text or token ids and returns text, with no chat template."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain, islice
from typing import Annotated, Any

from msgspec import Meta

from callgate_parsers.core.events import collect
from callgate_router.apis.openai.envelope import EnvelopeSerializer, finish_fields
from callgate_router.apis.openai.logprobs import (
    CompletionLogprobs,
    output_scores,
    prompt_logprobs,
    prompt_scores,
)
from callgate_router.apis.openai.shared_fields import SharedFields, TopLogprobsCount
from callgate_router.apis.serializer import Json
from callgate_router.core.errors import RequestError
from callgate_router.core.events import (
    Cached,
    Echo,
    Finish,
    ReplyEvent,
    ScoredToken,
    Usage,
    token_ids,
)
from callgate_router.core.ids import Ids
from callgate_router.core.request import RawPrompt, Request, Shown


class CompletionBody(SharedFields, kw_only=True):
    """The body of `/v1/completions`."""

    prompt: str | list[str | int | list[int]]
    max_tokens: Annotated[int, Meta(ge=0, lt=2**31)] | None = 16  # With 0, it only reads.
    logprobs: TopLogprobsCount | None = None
    echo: bool | None = None
    add_special_tokens: bool | None = None

    # These are not supported. They are declared so that they can be refused, not ignored.
    prompt_embeds: Any = None
    suffix: Any = None

    @property
    def prompts(self) -> list[str | list[int]]:
        """The prompts, each a text or a list of token ids. `prompt` may hold one or several."""
        if isinstance(self.prompt, str):
            return [self.prompt]
        ids = [entry for entry in self.prompt if isinstance(entry, int)]
        if len(ids) == len(self.prompt):
            return [ids]
        if ids:
            raise RequestError("`prompt` mixes token ids with whole prompts.", "prompt")
        return [entry for entry in self.prompt if not isinstance(entry, int)]

    @property
    def shown(self) -> Shown:
        return Shown(token_ids=bool(self.return_token_ids), echo=bool(self.echo))

    def to_request(self) -> Request:
        """Validate the body, and translate it to the neutral request."""
        self.refuse_if_set("prompt_embeds", "suffix")
        add_special_tokens = self.add_special_tokens is not False
        counts = (self.prompt_logprobs, self.logprobs if self.echo else None)
        return self._build_request(
            prompts=[RawPrompt(prompt, add_special_tokens) for prompt in self.prompts],
            max_tokens=self.max_tokens,
            logprobs=self.logprobs,
            prompt_logprobs=max((count for count in counts if count is not None), default=None),
        )


class CompletionSerializer(EnvelopeSerializer):
    """The `ReplySerializer` of Completions."""

    id_prefix = "cmpl"
    body_object = "text_completion"
    chunk_object = "text_completion"

    def __init__(self, body: CompletionBody, model: str) -> None:
        super().__init__(body, model)
        self._choices_per_prompt = body.n or 1
        self._has_logprobs = body.logprobs is not None
        self._has_prompt_logprobs = body.prompt_logprobs is not None
        new_logprobs = partial(CompletionLogprobs, self._spells_ids)
        self._logprobs: defaultdict[int, CompletionLogprobs] = defaultdict(new_logprobs)
        self._unsent_prompts: dict[int, Ids] = {}  # By the index of the choice.

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        self._note_prompts(len(choices), usage)
        complete_choices = [self._choice(index, events) for index, events in enumerate(choices)]
        return self._encode_body(complete_choices, usage)

    def stream_start(self, choice_count: int, usage: Usage) -> bytes:
        self._note_prompts(choice_count, usage)
        return b""

    def stream_events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        visible = [event for event in events if type(event) is not Cached]
        return self._encode_chunk(self._choice(choice, visible)) if visible else b""

    def _note_prompts(self, choice_count: int, usage: Usage) -> None:
        for index in range(choice_count if usage.prompts else 0):
            self._unsent_prompts[index] = usage.prompts[index // self._choices_per_prompt]

    def _choice(self, index: int, events: list[ReplyEvent]) -> Json:
        """Return a choice that holds these events. It has one shape, streamed or not."""
        echo = next((event for event in events if type(event) is Echo), None)
        choice: Json = {
            "index": index,
            "text": (echo.text if echo else "") + collect(events).content,
            "logprobs": None,
            "finish_reason": None,
        }
        if self._has_logprobs:
            tokens = chain(self._echoed_scores(echo, events), output_scores(events))
            choice["logprobs"] = self._logprobs[index].fields(tokens)
        if self._has_prompt_logprobs and (scores := prompt_scores(events)):
            choice["prompt_logprobs"] = prompt_logprobs(scores)
        if self._with_token_ids:
            prompt = self._unsent_prompts.pop(index, None)
            choice["prompt_token_ids"] = prompt.tolist() if prompt else None
            choice["token_ids"] = token_ids(events)
        if isinstance(events[-1], Finish):
            choice |= finish_fields(events[-1])
        return choice

    def _echoed_scores(self, echo: Echo | None, events: list[ReplyEvent]) -> Iterable[ScoredToken]:
        """As in vLLM, tokens that are not in the text are left out, unless the ids are returned."""
        if not (echo and (scores := prompt_scores(events))):
            return ()
        return islice(scores.unpack(), 0 if self._with_token_ids else echo.added_tokens, None)
