"""A served model, less its weights: all that turns a request into generations and their tokens into events."""

import os
from collections.abc import Iterable

from msgspec import structs

from callgate_parsers.presets import get_format
from callgate_router.checkpoint import Checkpoint, locate
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Generation, Sampling, check_context
from callgate_router.errors import ConfigError, RequestError
from callgate_router.prompts.chat import load_template, render
from callgate_router.prompts.tokenizer import load_tokenizer
from callgate_router.replies.choice import Choice
from callgate_router.replies.detokenizer import Detokenizer
from callgate_router.request import Conversation, Prompt, Request

_PROMPT_TAIL = 64


class Model:
    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        checkpoint = Checkpoint(config)
        folder = locate(config.tokenizer, None) if config.tokenizer else checkpoint.folder
        self.tokenizer = tokenizer = load_tokenizer(folder, config.trust_remote_code)
        self.template = load_template(config, tokenizer)
        self.format = get_format(config.tool_call_parser or "hermes")
        if not checkpoint.context_length:
            raise ConfigError(f"{config.model} has no config.json that states its context length: set max_model_len")
        self.context_length = checkpoint.context_length
        self.end_tokens = tuple(
            id for id in dict.fromkeys([tokenizer.end_token, *checkpoint.end_tokens]) if id is not None
        )
        self._vocabulary_size = checkpoint.vocabulary_size or tokenizer.size
        self._defaults = checkpoint.sampling_defaults
        self._special = frozenset(tokenizer.special)
        self._not_markers = frozenset(id for id, token in tokenizer.special.items() if not self.format.uses(token))

    def encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, Conversation):
            if not self.template:
                raise RequestError("This model has no chat template. Use /v1/completions.", "messages")
            return self.tokenizer.encode(render(self.template, prompt, self.config.default_chat_template_kwargs))
        if isinstance(prompt.content, str):
            return self.tokenizer.encode(prompt.content, prompt.add_special_tokens)
        self.check_ids(prompt.content, "prompt")
        return prompt.content

    def check_ids(self, ids: Iterable[int], param: str) -> None:
        for id in ids:
            if not 0 <= id < self._vocabulary_size:
                raise RequestError(f"`{param}` has token id {id}; ids end at {self._vocabulary_size - 1}.", param)

    def choices(self, request: Request) -> list[Choice]:
        """One choice for each sequence to generate: `n` for each prompt."""
        choices = []
        for prompt in request.prompts:
            ids = self.encode(prompt)
            sampling = self._sampling(request, ids, "messages" if isinstance(prompt, Conversation) else "prompt")
            for number in range(request.n):
                own = (
                    sampling if sampling.seed is None else structs.replace(sampling, seed=_seed(sampling.seed, number))
                )
                generation = Generation(os.urandom(12).hex(), ids, own, request.cache_salt)
                choices.append(self._choice(request, prompt, generation))
        return choices

    def _sampling(self, request: Request, ids: list[int], param: str) -> Sampling:
        if not ids:
            raise RequestError("The prompt is empty.", param)
        check_context(len(ids), request.sampling.get("max_tokens"), self.context_length, param)
        sampling = Sampling(**self._defaults | request.sampling)
        self.check_ids(sampling.stop_token_ids, "stop_token_ids")
        self.check_ids(sampling.logit_bias or (), "logit_bias")
        room = self.context_length - len(ids)
        max_tokens = sampling.max_tokens and min(sampling.max_tokens, room)
        if sampling.min_tokens > (max_tokens or room):
            raise RequestError(f"`min_tokens` is above the {max_tokens or room} tokens allowed.", "min_tokens")
        stops = (*sampling.stop_token_ids, *(() if sampling.ignore_eos else self.end_tokens))
        return structs.replace(sampling, max_tokens=max_tokens, stop_token_ids=stops)

    def _choice(self, request: Request, prompt: Prompt, generation: Generation) -> Choice:
        skip = request.decoding.skip_special_tokens
        if not isinstance(prompt, Conversation):
            detokenizer = Detokenizer(self.tokenizer, self._special if skip else frozenset(), continues=True)
            return Choice(generation, request.decoding, detokenizer)
        hidden = self._not_markers if skip else frozenset()
        detokenizer = Detokenizer(self.tokenizer, hidden, prompt.continue_final_message)
        tools = prompt.tools if prompt.tool_choice != "none" else None
        parser = self.format.parser(tools, self.tokenizer.decode(generation.prompt[-_PROMPT_TAIL:]))
        return Choice(generation, request.decoding, detokenizer, parser, single_call=not prompt.parallel_calls)


def _seed(seed: int, number: int) -> int:
    """Choices must differ from each other, and vLLM takes -1 to mean no seed."""
    return (seed + number) % 2**63
