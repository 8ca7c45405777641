"""Finding a model's chat templates: the operator's, the checkpoint's, or the model's own Python."""

from callgate_parsers.templates.template import Template
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.files import read_json
from callgate_router.models.prompts.script_template import SCRIPT_MODES, load_script_template
from callgate_router.models.prompts.tokenizer_template import TokenizerTemplate
from callgate_router.models.tokenizers.hugging_face import HuggingFaceTokenizer


def find_templates(checkpoint: Checkpoint, tokenizer: HuggingFaceTokenizer) -> list[Template]:
    """Return the template for plain chat, and then the one for tools if there is another.

    A base model has none.
    """
    config = checkpoint.config
    defaults = tokenizer.reference.special_tokens_map | config.default_chat_template_kwargs
    sources = _jinja_sources(checkpoint, tokenizer)
    script_is_requested = config.tokenizer_mode in SCRIPT_MODES and not config.chat_template
    if script_is_requested or (config.tokenizer_mode == "auto" and not sources):
        script_template = load_script_template(checkpoint, defaults)
        if script_template:
            return [script_template]
    if not tokenizer.overrides_apply_chat_template:
        return [Template(source, defaults) for source in sources]
    if sources:
        return [TokenizerTemplate(tokenizer.reference, source, defaults) for source in sources]
    without_jinja = TokenizerTemplate(tokenizer.reference, "", defaults)
    return [without_jinja] if without_jinja.can_render() else []


def _jinja_sources(checkpoint: Checkpoint, tokenizer: HuggingFaceTokenizer) -> list[str]:
    if configured := checkpoint.config.chat_template:
        return [configured.text] if configured.text else []
    # A model that also sees images may have its template only among its processor's files.
    processor_file = checkpoint.tokenizer_folder / "chat_template.json"
    stored = tokenizer.reference.chat_template or read_json(processor_file).get("chat_template")
    match stored:
        case str() | None:
            by_name = {"default": stored}
        case dict():
            by_name = stored
        case list():
            by_name = {entry["name"]: entry["template"] for entry in stored}
        case _:
            raise ConfigError(f"{processor_file} has no text under the key chat_template")
    sources = [by_name.get("default"), by_name.get("tool_use")]
    return [source for source in sources if source]
