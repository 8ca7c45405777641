"""Setting up what only some requests ask of their choices, within limits on what that may cost."""

from collections.abc import Callable

from msgspec.json import encode

from callgate_router.core.engine import Generation
from callgate_router.core.errors import RequestError, too_large
from callgate_router.core.events import Echo
from callgate_router.core.ids import Ids
from callgate_router.core.request import Prompt, RawPrompt, Request
from callgate_router.models.model import Model
from callgate_router.replies.choice import ChoiceOptions
from callgate_router.replies.reasoning_budget import ReasoningBudget
from callgate_router.replies.token_report import TokenReport

# These are for all choices together.
MAX_ECHO_BYTES = 8 * 2**20
MAX_RETURNED_PROMPT_IDS = 2**21
MAX_PROMPT_SCORES = 2**19  # Each token counts once, and once more for each alternative.
MAX_STREAMED_PROMPT_SCORES = 2**14  # A stream's chunks are written on the event loop.


class OptionsBuilder:
    """Makes the `ChoiceOptions` of one request's choices."""

    def __init__(self, model: Model, request: Request, context_length: int) -> None:
        self._model = model
        self._request = request
        self._context_length = context_length
        self._repeated_tokens = 0  # Of the prompts, once for each choice that reports on them.
        self._echo_bytes = 0
        for prompt in request.prompts if request.shown.echo else ():
            if isinstance(prompt, RawPrompt) and (text := self._text_as_given(prompt)):
                self._count_echo(text)  # This is quicker than encoding it.

    def for_choices(
        self, prompt: Prompt, generation: Generation, prompt_tail: Callable[[], str]
    ) -> list[ChoiceOptions]:
        """One for each of the prompt's `n` choices."""
        request = self._request
        self._count_prompt(prompt, generation)
        echo = self._echo(prompt, generation.prompt)
        return [
            ChoiceOptions(
                report=self._report(generation, echo),
                budget=self._budget(prompt, generation, prompt_tail),
                hides_reasoning=not request.shown.reasoning,
                takes_no_token=request.sampling.get("max_tokens") == 0,
            )
            for _ in range(request.n)
        ]

    def _count_prompt(self, prompt: Prompt, generation: Generation) -> None:
        request = self._request
        alternatives = generation.sampling.prompt_logprobs
        self._repeated_tokens += request.n * len(generation.prompt)
        repeats_ids = request.shown.token_ids and isinstance(prompt, RawPrompt)
        if repeats_ids and self._repeated_tokens > MAX_RETURNED_PROMPT_IDS:
            message = f"The choices would repeat over {MAX_RETURNED_PROMPT_IDS} ids of prompts."
            raise too_large(message, "return_token_ids")
        limit = MAX_STREAMED_PROMPT_SCORES if request.streaming else MAX_PROMPT_SCORES
        if alternatives is not None and self._repeated_tokens * (1 + alternatives) > limit:
            message = (
                f"The prompts would have over {limit} logprobs, counting `n` and the alternatives. "
                f"A reply that is not streamed may have {MAX_PROMPT_SCORES}."
            )
            raise too_large(message, "logprobs" if request.shown.echo else "prompt_logprobs")

    def _echo(self, prompt: Prompt, ids: Ids) -> Echo | None:
        request = self._request
        if not (request.shown.echo and isinstance(prompt, RawPrompt)):
            return None
        added, _ = self._model.special_ids.around_text
        is_text = isinstance(prompt.content, str)
        has_added = is_text and prompt.add_special_tokens and ids[: len(added)] == added
        added_tokens = len(added) if has_added else 0
        if (text := self._text_as_given(prompt)) is None:
            text = self._model.decode(ids[added_tokens:].tolist(), "prompt")
            self._count_echo(text)
        return Echo(text, added_tokens)

    def _text_as_given(self, prompt: RawPrompt) -> str | None:
        """None if the echo has to be decoded from the prompt's ids."""
        content = prompt.content
        return content if isinstance(content, str) and not self._request.truncation else None

    def _count_echo(self, text: str) -> None:
        self._echo_bytes += self._request.n * len(encode(text))
        if self._echo_bytes > MAX_ECHO_BYTES:
            raise too_large(f"`echo` would repeat more than {MAX_ECHO_BYTES} bytes.", "echo")

    def _report(self, generation: Generation, echo: Echo | None) -> TokenReport | None:
        sampling = generation.sampling
        with_ids = self._request.shown.token_ids
        has_scores = sampling.logprobs is not None or sampling.prompt_logprobs is not None
        if not (with_ids or echo or has_scores):
            return None
        return TokenReport(
            first_prompt_id=generation.prompt[0],
            pieces=self._model.tokenizer.pieces,
            with_ids=with_ids,
            echo=echo,
        )

    def _budget(
        self, prompt: Prompt, generation: Generation, prompt_tail: Callable[[], str]
    ) -> ReasoningBudget | None:
        limit, chat = self._request.reasoning_limit, self._model.chat
        room = generation.sampling.max_tokens or self._context_length - len(generation.prompt)
        if not limit or limit.tokens >= room:
            return None
        format = chat.resolved_format.format if chat else None
        if not (format and format.reasoning):
            obstacle = "this model's format has no marker that ends reasoning"
        elif self._grammar_leaves_no_place_for_reasoning(prompt):
            obstacle = "this request's grammar has no place for reasoning"
        else:
            return ReasoningBudget(
                tokens=limit.tokens,
                format=format,
                prompt_tail=prompt_tail(),
                tokenizer=self._model.tokenizer,
                room=room,
            )
        if limit.is_optional:
            return None
        message = f"`thinking_token_budget` cannot be enforced: {obstacle}."
        raise RequestError(message, "thinking_token_budget", code="unsupported_parameter")

    def _grammar_leaves_no_place_for_reasoning(self, prompt: Prompt) -> bool:
        constraint = self._request.constraint
        if not constraint:
            return False
        return isinstance(prompt, RawPrompt) or constraint.kind == "structural_tag"
