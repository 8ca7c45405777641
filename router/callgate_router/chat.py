"""How one model chats: the prompter that writes its conversations, and the format that reads its replies."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from callgate_parsers.derive.study import Study
from callgate_parsers.template import Template, TemplateError
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.errors import ConfigError
from callgate_router.formats.agreement import Agreement, agree
from callgate_router.formats.choice import chosen_name
from callgate_router.prompts import Prompter
from callgate_router.tokenizers.cache import IdCache
from callgate_router.tokenizers.loading import own_mistral_files

if TYPE_CHECKING:
    from callgate_router.tokenizers.hugging_face import HuggingFaceTokenizer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chat:
    prompter: Prompter
    agreement: Agreement


def load_chat(checkpoint: Checkpoint) -> Chat | None:
    """None for a model that has no chat template."""
    name = chosen_name(checkpoint.config, checkpoint)
    cache = IdCache(int(checkpoint.config.prompt_cache_mb * 2**20))
    return (_mistral if checkpoint.mistral_file else _templated)(checkpoint, name, cache)


def _mistral(checkpoint: Checkpoint, name: str | None, cache: IdCache) -> Chat:
    from callgate_router.prompts.mistral import MistralPrompter
    from callgate_router.prompts.mistral_template import EncoderTemplate
    from callgate_router.tokenizers.mistral import MistralTokenizer

    config, tokenizer = checkpoint.config, checkpoint.tokenizer
    assert isinstance(tokenizer, MistralTokenizer)
    if config.chat_template:
        logger.warning(
            "%s: the chat template is ignored, since Mistral's tokenizer uses none. For it, set --tokenizer-mode hf.",
            config.name,
        )
    prompter = MistralPrompter(tokenizer, cache)
    study = Study(EncoderTemplate(prompter, tokenizer), _ends(checkpoint))
    return Chat(prompter, agree(study, name, (), may_replace=False))


def _templated(checkpoint: Checkpoint, name: str | None, cache: IdCache) -> Chat | None:
    from callgate_router.prompts.encoder import PromptEncoder
    from callgate_router.prompts.jinja import JinjaPrompter, Renderer
    from callgate_router.tokenizers.hugging_face import HuggingFaceTokenizer

    config, tokenizer = checkpoint.config, checkpoint.tokenizer
    assert isinstance(tokenizer, HuggingFaceTokenizer)
    if own_mistral_files(checkpoint.tokenizer_folder) or config.model.startswith("mistralai/"):
        logger.warning(
            "%s: this Mistral model uses the Hugging Face tokenizer, whose prompts can differ from those that it was "
            "trained on. Prefer --tokenizer-mode mistral.",
            config.name,
        )
    sources = _sources(config, tokenizer)
    if not sources:
        return None
    ends = _ends(checkpoint)
    defaults = tokenizer.reference.special_tokens_map | config.default_chat_template_kwargs
    try:
        studies = [Study(Template(source, defaults), ends) for source in sources]
    except TemplateError as error:
        raise ConfigError(f"cannot load the chat template of {config.name}: {error}") from None
    agreement = agree(studies[-1], name, tokenizer.controls, may_replace=not config.chat_template)
    plain, for_tools = studies[0], agreement.study
    encoder = PromptEncoder(tokenizer, cache, not config.allow_control_tokens, plain.sample + for_tools.sample)
    renderers = (Renderer(study, agreement.format, encoder.guard) for study in (plain, for_tools))
    return Chat(JinjaPrompter(next(renderers), next(renderers), encoder), agreement)


def _ends(checkpoint: Checkpoint) -> list[str]:
    return [checkpoint.tokenizer.decode([id]) for id in checkpoint.end_tokens]


def _sources(config: ModelConfig, tokenizer: "HuggingFaceTokenizer") -> list[str]:
    """The template for plain chat, and then the one for tools if that is another."""
    own = config.chat_template.text if config.chat_template else tokenizer.reference.chat_template
    named = own if isinstance(own, dict) else {"default": own}
    return [source for name in ("default", "tool_use") if (source := named.get(name))]
