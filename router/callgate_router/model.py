"""A served model, less its weights: all that turns a request into generations and their tokens into events."""

import logging
import os
from collections.abc import Iterable

from msgspec import structs

from callgate_parsers.format import Format, Tools
from callgate_parsers.parser import Parser
from callgate_router.chat import Chat, load_chat
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Generation, Grammar, Sampling, check_context
from callgate_router.errors import RequestError, parser_failure
from callgate_router.formats.constraints import answer_grammar, chat_grammar, strict_checks
from callgate_router.ids import Ids, pack
from callgate_router.replies.calls import Calls
from callgate_router.replies.choice import Choice
from callgate_router.replies.detokenizer import Detokenizer
from callgate_router.request import Conversation, Prompt, RawPrompt, Request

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

    def choices(self, request: Request) -> list[Choice]:
        """One choice for each sequence to generate: `n` for each prompt. This is the slow part, and thread-safe."""
        return [
            choice
            for prompt in request.prompts
            for choice in (
                self._replies(request, prompt) if isinstance(prompt, Conversation) else self._texts(request, prompt)
            )
        ]

    def _chat(self) -> Chat:
        if not self.chat:
            raise RequestError("This model has no chat template. Use /v1/completions.", "messages")
        return self.chat

    def _texts(self, request: Request, prompt: RawPrompt) -> list[Choice]:
        ids = self._fitting(request, prompt, "prompt")
        hidden = self._special if request.decoding.skip_special_tokens else frozenset()
        return [
            Choice(generation, request.decoding, Detokenizer(self.tokenizer, hidden, continues=True))
            for generation in self._generations(request, ids, answer_grammar(request.answer))
        ]

    def _replies(self, request: Request, conversation: Conversation) -> list[Choice]:
        agreement = self._chat().agreement
        ids = self._fitting(request, conversation, "messages")
        tools = conversation.tools if conversation.tool_choice != "none" else []
        if tools and not agreement.reads_calls:
            message = "The format of this model's tool calls is not known. The operator must set a tool_call_parser."
            raise RequestError(message, "tools")
        tail = self.tokenizer.decode(ids[-_PROMPT_TAIL:])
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
                Calls(agreement.short_ids, checks, single=not conversation.parallel_calls),
            )
            for generation in self._generations(request, ids, grammar)
        ]

    def _fitting(self, request: Request, prompt: Prompt, param: str) -> Ids:
        if not (ids := self.encode(prompt, request.cache_salt)):
            raise RequestError("The prompt is empty.", param)
        check_context(len(ids), request.sampling.get("max_tokens"), self.context_length, param)
        return ids

    def _generations(self, request: Request, ids: Ids, grammar: Grammar | None) -> list[Generation]:
        sampling = self._sampling(request, self.context_length - len(ids), grammar)
        # Choices must differ from each other, and vLLM takes -1 to mean no seed.
        seeds = (None if sampling.seed is None else (sampling.seed + number) % 2**63 for number in range(request.n))
        return [
            Generation(os.urandom(12).hex(), ids, structs.replace(sampling, seed=seed), request.cache_salt)
            for seed in seeds
        ]

    def _sampling(self, request: Request, room: int, grammar: Grammar | None) -> Sampling:
        sampling = Sampling(**self._defaults | request.sampling)
        self.check_ids(sampling.stop_token_ids, "stop_token_ids")
        self.check_ids(sampling.logit_bias or (), "logit_bias")
        max_tokens = sampling.max_tokens and min(sampling.max_tokens, room)
        if sampling.min_tokens > (max_tokens or room):
            raise RequestError(f"`min_tokens` is above the {max_tokens or room} tokens allowed.", "min_tokens")
        if sampling.ignore_eos and grammar:
            raise RequestError(f"`ignore_eos` cannot be combined with this `{grammar.param}`.", "ignore_eos")
        stops = (*sampling.stop_token_ids, *(() if sampling.ignore_eos else self._end_tokens))
        return structs.replace(sampling, max_tokens=max_tokens, stop_token_ids=stops, grammar=grammar)


def _parser(format: Format, tools: Tools, prompt: str) -> Parser:
    try:
        return format.parser(tools, prompt)
    except Exception as error:
        raise parser_failure(error) from None
