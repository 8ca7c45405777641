"""The way from a request's prompts to its choices, and what is remembered of it afterwards."""

from functools import partial

from msgspec.structs import replace

from callgate_router.accounting.request_accounting import RequestAccounting
from callgate_router.core.errors import wrong_task
from callgate_router.core.events import Usage
from callgate_router.core.request import Request
from callgate_router.core.threads import InThread
from callgate_router.models.constraints.grammar_cache import WantedGrammar
from callgate_router.models.images.prompts import EncodedPrompt
from callgate_router.models.served_model import ModelVersion
from callgate_router.replies.attempt import Attempt
from callgate_router.replies.cache_diagnosis import CacheDiagnosis
from callgate_router.replies.choice import Choice
from callgate_router.replies.choice_builder import ChoiceBuilder, max_encoded_tokens
from callgate_router.replies.constraining import constrain
from callgate_router.replies.early_encoding import EarlyEncoder
from callgate_router.replies.exact_history import ExactHistory
from callgate_router.replies.pooling_choices import pooling_choices


class Preparation:
    """Prepares one request for each version of a model that it tries."""

    def __init__(
        self,
        request: Request,
        accounting: RequestAccounting,
        diagnosis: CacheDiagnosis,
        history: ExactHistory,
        in_thread: InThread,
    ) -> None:
        self._request = request
        self._accounting = accounting
        self._diagnosis = diagnosis
        self._history = history
        self._in_thread = in_thread

    async def build_choices(self, version: ModelVersion) -> list[Choice]:
        request, tenant = self._request, self._accounting.tenant
        in_thread = self._in_thread
        if request.task != version.model.task:
            raise wrong_task(version.model.task)
        if request.pooling:
            return await in_thread(partial(pooling_choices, request, version, tenant))
        encoded = await EarlyEncoder(self._history, tenant, in_thread).encode(
            version=version,
            prompt=request.prompts[0],
            request_salt=request.cache_salt,
            max_tokens=max_encoded_tokens(request, version.context_length),
        )
        choices, wanted = await in_thread(partial(self._build, version, encoded))
        await self._diagnosis.compare_with_named_reply()
        series = self._accounting.series
        if encoded:
            series.images.inc(len(encoded.images))
        if outcome := self._history.outcome:
            series.histories[outcome].inc()
            for choice in choices:
                choice.keep_events()
        if wanted and not await constrain(choices, wanted, version.grammars, tenant):
            series.relaxed_grammars.inc()
        return choices

    def usage_of(self, attempt: Attempt) -> Usage:
        """The attempt's usage, with all that the reply says about its prompts."""
        request = self._request
        with_ids = attempt.choices[:: request.n] if request.shown.token_ids else ()
        return replace(
            attempt.usage,
            comparison=self._diagnosis.comparison,
            history=self._history.outcome,
            prompts=tuple(choice.generation.prompt for choice in with_ids),
        )

    async def conclude(self, attempt: Attempt) -> None:
        """Remember what the conversation's next turn will need."""
        if attempt.generations and attempt.generations[0].tokens:
            await self._history.remember(attempt, self._request.shown.call_ids)
            await self._diagnosis.conclude(attempt.choices[0].cached_tokens)

    def _build(
        self, version: ModelVersion, encoded: EncodedPrompt | None
    ) -> tuple[list[Choice], WantedGrammar | None]:
        builder = ChoiceBuilder(
            model=version.model,
            request=self._request,
            tenant=self._accounting.tenant,
            context_length=version.context_length,
            adapter=version.adapter,
            encoded=encoded,
        )
        choices, wanted = builder.build()
        if builder.has_cut_a_prompt:
            self._history.break_off()
            if encoded:  # It was an exact history, since a prompt with images is never cut.
                return self._build(version, encoded=None)
        self._diagnosis.take_fingerprint(choices[0].generation, version.id)
        return choices, wanted
