"""Building a request's choices: for each, the generation to run and the parser of its tokens."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from callgate_parsers.formats.format import Format, Tools
from callgate_parsers.streaming.parser import Parser
from callgate_router.core.context import check_context
from callgate_router.core.engine import Adapter, Generation, new_order_id
from callgate_router.core.errors import RequestError, parser_failure, too_large
from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, Prompt, RawPrompt, Request
from callgate_router.models.constraints.approval import fingerprint
from callgate_router.models.constraints.demands import (
    Demands,
    demands_of,
    tool_schemas,
    with_strict_tools,
)
from callgate_router.models.constraints.grammar_cache import WantedGrammar
from callgate_router.models.constraints.grammars import ReplyShape
from callgate_router.models.images.prompts import EncodedPrompt
from callgate_router.models.model import Model
from callgate_router.models.tokenizers.windows import as_context_overflow
from callgate_router.replies.calls import CallTracker
from callgate_router.replies.choice import Choice
from callgate_router.replies.choice_options import OptionsBuilder
from callgate_router.replies.detokenizer import Detokenizer
from callgate_router.replies.sampling import sampling_for
from callgate_router.replies.stop_strings import StopStrings
from callgate_router.routing.affinity import affinity, session_key
from callgate_router.routing.prefixes import prefixes_of
from callgate_router.tenants.tenant import Tenant

_PROMPT_TAIL_TOKENS = 64  # Enough for a parser to see whether the prompt has opened reasoning.
MAX_TOKENS_OF_ALL_CHOICES = 2**23  # The engine is sent a copy of the prompt for each choice.
_MAX_IMAGE_BYTES_SENT = 64 * 2**20  # And a copy of the images.
_ALWAYS_TRUNCATED_TOKENS = 2**20  # A prompt that is to be cut may have so many, in any context.


class ChoiceBuilder:
    """Turns one request into its choices. This is the slow part, so it runs in a thread."""

    def __init__(
        self,
        model: Model,
        request: Request,
        tenant: Tenant,
        context_length: int,
        adapter: Adapter | None = None,
        encoded: EncodedPrompt | None = None,
    ) -> None:
        """`encoded` is the request's one prompt, if that has been encoded already."""
        self.has_cut_a_prompt = False
        self._model = model
        self._adapter = adapter
        self._encoded = encoded
        self._request = request
        self._tenant = tenant
        self._context_length = context_length
        self._options = OptionsBuilder(model, request, context_length)

    def build(self) -> tuple[list[Choice], WantedGrammar | None]:
        """Return `n` choices for each prompt, and the grammar that they still need, if any."""
        request = self._request
        decoding = request.decoding
        stops = StopStrings(decoding.stop, decoding.include_stop) if decoding.stop else None
        choices = []
        tokens = 0
        for prompt in request.prompts:
            generation = self._generation(prompt)
            tokens += request.n * len(generation.prompt)
            if tokens > MAX_TOKENS_OF_ALL_CHOICES:
                message = f"The prompts times `n` are over {MAX_TOKENS_OF_ALL_CHOICES} tokens."
                raise too_large(message, "n")
            if isinstance(prompt, Conversation):
                choices += self._chat_choices(prompt, generation, stops)
            else:
                choices += self._completion_choices(prompt, generation, stops)
        # Only a plain completion has several prompts, and they share one grammar.
        return choices, self._wanted_grammar(request.prompts[0], choices[0].generation)

    def _generation(self, prompt: Prompt) -> Generation:
        """What all choices of the prompt share. It has no id and no grammar yet."""
        request, tenant = self._request, self._tenant
        param = "messages" if isinstance(prompt, Conversation) else "prompt"
        salt = tenant.cache_salt(request.cache_salt)
        encoded = self._encoded or self._encode(prompt, salt, param)
        ids = self._truncated(encoded)
        if request.n * sum(len(each.image.data) for each in encoded.images) > _MAX_IMAGE_BYTES_SENT:
            raise too_large(f"The images times `n` are over {_MAX_IMAGE_BYTES_SENT} bytes.", "n")
        if not ids:
            raise RequestError("The prompt is empty.", param)
        may_lower = request.lower_max_tokens or self._model.config.lower_max_tokens
        check_context(
            prompt_tokens=len(ids),
            max_tokens=None if may_lower else request.sampling.get("max_tokens"),
            context_length=self._context_length,
            param=param,
        )
        sampling = sampling_for(request, self._model, room=self._context_length - len(ids))
        uses_cache = sampling.prompt_logprobs is None
        return Generation(
            id="",
            prompt=ids,
            sampling=sampling,
            cache_salt=salt,
            tenant=tenant.name,
            weight=tenant.weight,
            affinity=affinity(prompt, ids, salt),
            images=encoded.images,
            image_placeholder=encoded.image_placeholder,
            adapter=self._adapter,
            priority=request.priority,
            in_background=tenant.in_background,
            prefixes=prefixes_of(ids, salt, self._adapter, encoded.images) if uses_cache else (),
            session=session_key(request.session, salt),
        )

    def _encode(self, prompt: Prompt, salt: str | None, param: str) -> EncodedPrompt:
        context = self._context_length
        max_tokens = max_encoded_tokens(self._request, context)
        with as_context_overflow(context, param):
            return EncodedPrompt(self._model.encode(prompt, salt, max_tokens))

    def _truncated(self, encoded: EncodedPrompt) -> Ids:
        truncation = self._request.truncation
        if not truncation:
            return encoded.ids
        keep = truncation.tokens
        if keep == -1:
            for_reply = self._request.sampling.get("max_tokens") or 1
            keep = max(1, self._context_length - for_reply)
        if len(encoded.ids) <= keep:
            return encoded.ids
        if encoded.images:
            message = "`truncate_prompt_tokens` cannot cut a prompt that has images."
            raise RequestError(message, "truncate_prompt_tokens")
        self.has_cut_a_prompt = True
        return encoded.ids[-keep:] if truncation.keeps_end else encoded.ids[:keep]

    def _completion_choices(
        self, prompt: RawPrompt, shared: Generation, stops: StopStrings | None
    ) -> list[Choice]:
        hidden = self._model.hidden_in_completions
        tail = partial(prompt_tail, self._model, prompt, shared.prompt)
        all_options = self._options.for_choices(prompt, shared, tail)
        return [
            Choice(generation, stops, self._detokenizer(hidden, continues=True), options=options)
            for generation, options in zip(
                _copies(shared, self._request.n), all_options, strict=True
            )
        ]

    def _chat_choices(
        self, conversation: Conversation, shared: Generation, stops: StopStrings | None
    ) -> list[Choice]:
        model, request = self._model, self._request
        resolved = model.require_chat().resolved_format
        tools = conversation.tools if conversation.tool_choice != "none" else []
        if tools and not resolved.reads_calls:
            raise RequestError(
                "The format of this model's tool calls is not known. "
                "The operator must set a tool_call_parser.",
                "tools",
            )
        tail = prompt_tail(model, conversation, shared.prompt)
        schemas = tool_schemas(conversation)
        format = resolved.format if request.streaming else resolved.format.unstreamed()
        hidden = model.hidden_with_tools if tools else model.hidden_without_tools
        all_options = self._options.for_choices(conversation, shared, lambda: tail)
        return [
            Choice(
                generation=generation,
                stop_strings=stops,
                detokenizer=self._detokenizer(hidden, conversation.continue_final_message),
                parser=_new_parser(format, tools, tail),
                calls=CallTracker(
                    schemas=schemas,
                    short_ids=resolved.short_ids,
                    single_call=not conversation.parallel_calls,
                ),
                options=options,
            )
            for generation, options in zip(
                _copies(shared, self._request.n), all_options, strict=True
            )
        ]

    def _wanted_grammar(self, prompt: Prompt, generation: Generation) -> WantedGrammar | None:
        asked = demands_of(prompt, self._request.constraint)
        asked_grammar = self._grammar_for(asked, prompt, generation)
        if not self._model.config.strict_tools:
            return asked_grammar
        try:
            stricter = self._grammar_for(with_strict_tools(prompt, asked), prompt, generation)
        except RequestError:
            return asked_grammar  # The model's parser or the request allows no grammar.
        return replace(stricter, fallback=asked_grammar) if stricter else asked_grammar

    def _grammar_for(
        self, demands: Demands | None, prompt: Prompt, generation: Generation
    ) -> WantedGrammar | None:
        if not demands:
            return None
        shape = None
        if isinstance(prompt, Conversation):
            resolved = self._model.require_chat().resolved_format
            if not resolved.enforceable and demands.calls != "none":
                message = (
                    f"`{demands.param}` cannot be enforced: "
                    "this model's parser is code, from which no grammar can be built."
                )
                raise RequestError(message, demands.param, code="unsupported_parameter")
            if not resolved.enforceable and not demands.constraint:
                return None  # Calls are only forbidden, and the parser will look for none.
            format = resolved.enforceable or resolved.format
            # A plugin's subclass of `Format` does not exist in the sandbox.
            plain_format = Format(format.calls, format.reasoning, format.envelope)
            shape = ReplyShape(plain_format, prompt_tail(self._model, prompt, generation.prompt))
        if generation.sampling.ignore_eos:
            message = f"`ignore_eos` cannot be combined with this `{demands.param}`."
            raise RequestError(message, "ignore_eos")
        return WantedGrammar(demands, shape, fingerprint(demands, shape))

    def _detokenizer(self, hidden: frozenset[int], continues: bool) -> Detokenizer:
        if not self._request.decoding.skip_special_tokens:
            hidden = frozenset()
        return Detokenizer(self._model.tokenizer, hidden, continues)


def prompt_tail(model: Model, prompt: Prompt, ids: Ids) -> str:
    """The end of the prompt, which tells a parser in what state the reply begins."""
    tail = model.tokenizer.pieces.spell(ids[-_PROMPT_TAIL_TOKENS:])
    reasoning = model.require_chat().resolved_format.format.reasoning
    if not (isinstance(prompt, Conversation) and prompt.continue_final_message and reasoning):
        return tail
    # A message that is continued may have opened its reasoning before the tail.
    is_reasoning = reasoning.is_open_within(prompt.turns[-1].content)
    return tail + reasoning.start if is_reasoning else tail


def max_encoded_tokens(request: Request, context_length: int) -> int:
    """A client that is only somewhat over the context is told its exact size."""
    return max(2 * context_length, _ALWAYS_TRUNCATED_TOKENS if request.truncation else 0)


def _copies(shared: Generation, count: int) -> Iterator[Generation]:
    """`count` generations of one prompt, each with an id and a seed of its own."""
    sampling = shared.sampling
    for number in range(count):
        # The modulus also keeps the seed from being -1, which vLLM takes to mean no seed.
        seed = None if sampling.seed is None else (sampling.seed + number) % 2**63
        yield replace(shared, id=new_order_id(), sampling=replace(sampling, seed=seed))


def _new_parser(format: Format, tools: Tools, prompt_tail: str) -> Parser:
    try:
        return format.parser(tools, prompt_tail)
    except Exception as error:  # A plugin's class can fail in any way.
        raise parser_failure(error) from None
