"""A served model, less its weights: all that turns a request into generations and their tokens into events."""

import logging
import os
from collections.abc import Iterable, Iterator

from msgspec import structs

from callgate_parsers.format import Format, Tools
from callgate_parsers.parser import Parser
from callgate_router.affinity import affinity
from callgate_router.chat import Chat, load_chat
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Generation, Grammar, Sampling, check_context
from callgate_router.errors import RequestError, parser_failure
from callgate_router.formats.audit import Audit
from callgate_router.formats.constraints import answer_grammar, chat_grammar
from callgate_router.formats.schemas import strict_checks
from callgate_router.ids import Ids, pack
from callgate_router.replies.calls import Calls
from callgate_router.replies.choice import Choice
from callgate_router.replies.detokenizer import Detokenizer
from callgate_router.request import Conversation, Prompt, RawPrompt, Request
from callgate_router.tenants.tenant import ANYONE, Tenant

logger = logging.getLogger(__name__)

_PROMPT_TAIL = 64


class Model:
    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.checkpoint = checkpoint = Checkpoint(config)
        self.context_length = checkpoint.context_length
        self.tokenizer = checkpoint.tokenizer
        self.chat = load_chat(checkpoint)
        self._defaults = checkpoint.sampling_defaults
        self._end_tokens = checkpoint.end_tokens
        self._special = frozenset(self.tokenizer.special)
        if not self.chat:
            return
        if disagreement := self.chat.agreement.disagreement:
            logger.warning("%s: %s", config.name, disagreement)
        format = self.chat.agreement.format
        call_stop = self.tokenizer.controls.get(format.envelope.call_stop)
        if call_stop is not None and call_stop not in self._end_tokens:
            self._end_tokens += (call_stop,)
        # The special tokens that the parser must not see, with tools and without.
        self._hidden = {
            calling: frozenset(id for id, token in self.tokenizer.special.items() if not each.uses(token))
            for calling, each in ((True, format), (False, Format((), format.reasoning, format.envelope)))
        }

    def encode(self, prompt: Prompt, scope: str | None = None) -> Ids:
        if isinstance(prompt, Conversation):
            try:
                return self._chat().prompter.encode(prompt, scope)
            except RecursionError:
                raise RequestError("The conversation is nested too deeply.", "messages") from None
        if isinstance(prompt.content, str):
            return pack(self.tokenizer.encode(prompt.content, prompt.add_special_tokens))
        self.check_ids(prompt.content, "prompt")
        return pack(prompt.content)

    def check_ids(self, ids: Iterable[int], param: str) -> None:
        size = self.checkpoint.vocabulary_size
        for id in ids:
            if not 0 <= id < size:
                raise RequestError(f"`{param}` has token id {id}; ids end at {size - 1}.", param)

    def choices(self, request: Request, tenant: Tenant = ANYONE) -> list[Choice]:
        """One choice for each sequence to generate: `n` for each prompt. This is the slow part, and thread-safe."""
        choices = []
        for prompt in request.prompts:
            first = self._generation(request, prompt, tenant)
            choices += (
                self._replies(request, prompt, first)
                if isinstance(prompt, Conversation)
                else self._texts(request, prompt, first)
            )
        return choices

    def _chat(self) -> Chat:
        if not self.chat:
            raise RequestError("This model has no chat template. Use /v1/completions.", "messages")
        return self.chat

    def _generation(self, request: Request, prompt: Prompt, tenant: Tenant) -> Generation:
        salt, param = tenant.salt(request.cache_salt), "messages" if isinstance(prompt, Conversation) else "prompt"
        if not (ids := self.encode(prompt, salt)):
            raise RequestError("The prompt is empty.", param)
        wanted = None if request.lower_max_tokens else request.sampling.get("max_tokens")
        check_context(len(ids), wanted, self.context_length, param)
        sampling = self._sampling(request, self.context_length - len(ids))
        return Generation("", ids, sampling, salt, tenant.name, tenant.weight, affinity(prompt, ids, salt))

    def _texts(self, request: Request, prompt: RawPrompt, first: Generation) -> list[Choice]:
        hidden = self._special if request.decoding.skip_special_tokens else frozenset()
        audit = Audit(prompt, request.answer)
        return [
            Choice(generation, request.decoding, Detokenizer(self.tokenizer, hidden, continues=True), audit=audit)
            for generation in _copies(first, request.n, answer_grammar(request.answer))
        ]

    def _replies(self, request: Request, conversation: Conversation, first: Generation) -> list[Choice]:
        agreement = self._chat().agreement
        tools = conversation.tools if conversation.tool_choice != "none" else []
        if tools and not agreement.reads_calls:
            message = "The format of this model's tool calls is not known. The operator must set a tool_call_parser."
            raise RequestError(message, "tools")
        tail = self.tokenizer.decode(first.prompt[-_PROMPT_TAIL:])
        reasoning, last = agreement.format.reasoning, conversation.turns[-1].content
        if conversation.continue_final_message and reasoning and reasoning.is_open_within(last):
            tail += reasoning.start
        grammar = chat_grammar(conversation, request.answer, agreement.format, agreement.enforceable, tail)
        checks = strict_checks(conversation)
        format = agreement.format if request.streaming else agreement.format.unstreamed()
        hidden = self._hidden[bool(tools)] if request.decoding.skip_special_tokens else frozenset()
        return [
            Choice(
                generation,
                request.decoding,
                Detokenizer(self.tokenizer, hidden, conversation.continue_final_message),
                _parser(format, tools, tail),
                Calls(tools, agreement.short_ids, checks, single=not conversation.parallel_calls),
                Audit(conversation, request.answer),
            )
            for generation in _copies(first, request.n, grammar)
        ]

    def _sampling(self, request: Request, room: int) -> Sampling:
        sampling = Sampling(**self._defaults | request.sampling)
        self.check_ids(sampling.stop_token_ids, "stop_token_ids")
        self.check_ids(sampling.logit_bias or (), "logit_bias")
        max_tokens = sampling.max_tokens if (sampling.max_tokens or 0) <= room else None
        if sampling.min_tokens > (max_tokens or room):
            raise RequestError(f"`min_tokens` is above the {max_tokens or room} tokens allowed.", "min_tokens")
        stops = (*sampling.stop_token_ids, *(() if sampling.ignore_eos else self._end_tokens))
        return structs.replace(sampling, max_tokens=max_tokens, stop_token_ids=stops)


def _copies(first: Generation, count: int, grammar: Grammar | None) -> Iterator[Generation]:
    sampling = first.sampling
    if sampling.ignore_eos and grammar:
        raise RequestError(f"`ignore_eos` cannot be combined with this `{grammar.param}`.", "ignore_eos")
    for number in range(count):
        # Choices must differ from each other, and vLLM takes -1 to mean no seed.
        seed = None if sampling.seed is None else (sampling.seed + number) % 2**63
        yield structs.replace(
            first, id=os.urandom(12).hex(), sampling=structs.replace(sampling, seed=seed, grammar=grammar)
        )


def _parser(format: Format, tools: Tools, prompt: str) -> Parser:
    try:
        return format.parser(tools, prompt)
    except Exception as error:
        raise parser_failure(error) from None
