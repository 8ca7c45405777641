"""Setting a model up for chat: the builder of its prompts, and the format that reads its replies.

The two kinds of tokenizer need libraries that take seconds to import. So each kind's modules are
imported only in the function that uses them.
"""

import logging
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.templates.template import TemplateError
from callgate_router.core.errors import ConfigError
from callgate_router.core.sized_cache import BYTES_PER_MB, SizedCache
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.formats.chosen_parser import ChosenParser, find_chosen_parser
from callgate_router.models.formats.resolution import ResolvedFormat, resolve_format
from callgate_router.models.prompts import PromptBuilder
from callgate_router.models.prompts.joiner import Joiner
from callgate_router.models.tokenizers.cache import IdCache
from callgate_router.models.tokenizers.loading import find_mistral_files

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chat:
    """What a model needs in order to chat: how to write its prompts and how to read its replies."""

    prompt_builder: PromptBuilder
    resolved_format: ResolvedFormat
    joiner: Joiner


def load_chat(checkpoint: Checkpoint) -> Chat | None:
    """Set the model up for chat, or return None if it has no chat template."""
    parser = find_chosen_parser(checkpoint.config, checkpoint)
    # The parts of prompts and the latest prompts of conversations share this room.
    cache = SizedCache[Any](checkpoint.config.prompt_cache_mb * BYTES_PER_MB)
    if checkpoint.mistral_file:
        return _load_mistral_chat(checkpoint, parser, cache)
    return _load_template_chat(checkpoint, parser, cache)


def _with_joiner(checkpoint: Checkpoint, builder: PromptBuilder, resolved: ResolvedFormat) -> Chat:
    joiner = Joiner(
        resolved=resolved,
        tokenizer=checkpoint.tokenizer,
        end_tokens=checkpoint.end_tokens,
        encode=partial(builder.encode, scope=None, max_tokens=sys.maxsize),
    )
    if checkpoint.config.exact_history and joiner.problem:
        raise ConfigError(f"{checkpoint.config.name} cannot have exact_history: {joiner.problem}")
    return Chat(builder, resolved, joiner)


def _load_mistral_chat(
    checkpoint: Checkpoint, parser: ChosenParser | None, cache: SizedCache[Any]
) -> Chat:
    from callgate_router.models.prompts.mistral import MistralPromptBuilder
    from callgate_router.models.prompts.mistral_template import MistralTemplate
    from callgate_router.models.tokenizers.mistral import MistralTokenizer

    tokenizer = checkpoint.tokenizer
    assert isinstance(tokenizer, MistralTokenizer)
    if checkpoint.config.chat_template:
        logger.warning(
            "%s: the chat template is ignored, since Mistral's tokenizer uses none. "
            "For it, set --tokenizer-mode hf.",
            checkpoint.config.name,
        )
    prompt_builder = MistralPromptBuilder(tokenizer, IdCache(cache))
    template = MistralTemplate(prompt_builder, tokenizer)
    analysis = TemplateAnalysis(template, _end_token_texts(checkpoint))
    return _with_joiner(checkpoint, prompt_builder, resolve_format(analysis, parser))


def _load_template_chat(
    checkpoint: Checkpoint, parser: ChosenParser | None, cache: SizedCache[Any]
) -> Chat | None:
    from callgate_router.models.prompts.encoder import PromptEncoder
    from callgate_router.models.prompts.jinja import JinjaPromptBuilder
    from callgate_router.models.prompts.renderer import Renderer
    from callgate_router.models.prompts.sources import find_templates
    from callgate_router.models.prompts.tokenizer_ids import (
        TokenizerIdsPromptBuilder,
        should_use_tokenizer_ids,
    )
    from callgate_router.models.tokenizers.hugging_face import HuggingFaceTokenizer

    config = checkpoint.config
    tokenizer = checkpoint.tokenizer
    assert isinstance(tokenizer, HuggingFaceTokenizer)
    _warn_if_mistral(checkpoint)
    try:
        templates = find_templates(checkpoint, tokenizer)
        end_tokens = _end_token_texts(checkpoint)
        analyses = [TemplateAnalysis(template, end_tokens) for template in templates]
    except TemplateError as error:
        raise ConfigError(f"cannot load the chat template of {config.name}: {error}") from None
    if not analyses:
        return None

    resolved = resolve_format(
        analysis=analyses[-1],
        parser=parser,
        control_tokens=tokenizer.control_tokens,
        may_replace_template=not config.chat_template,
    )
    without_tools = analyses[0]
    with_tools = resolved.analysis
    encoder = PromptEncoder(
        tokenizer=tokenizer,
        cache=IdCache(cache),
        allow_control_tokens=config.allow_control_tokens,
        template_sample=without_tools.sample + with_tools.sample,
    )
    builder: PromptBuilder = JinjaPromptBuilder(
        without_tools=Renderer(without_tools, resolved.format, encoder.escaper),
        with_tools=Renderer(with_tools, resolved.format, encoder.escaper),
        encoder=encoder,
        cache=cache,
    )
    if without_tools is with_tools and should_use_tokenizer_ids(with_tools, tokenizer):
        builder = TokenizerIdsPromptBuilder(with_tools, resolved.format, text_builder=builder)
    return _with_joiner(checkpoint, builder, resolved)


def _warn_if_mistral(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    if find_mistral_files(checkpoint.tokenizer_folder) or config.model.startswith("mistralai/"):
        logger.warning(
            "%s: this Mistral model uses the Hugging Face tokenizer, whose prompts can differ from "
            "those that it was trained on. Prefer --tokenizer-mode mistral.",
            config.name,
        )


def _end_token_texts(checkpoint: Checkpoint) -> list[str]:
    return [checkpoint.tokenizer.decode([id]) for id in checkpoint.end_tokens]
