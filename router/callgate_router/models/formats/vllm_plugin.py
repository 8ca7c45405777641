"""Taking the tool parsers that a plugin gave to vLLM's `ToolParserManager`, as formats.

This is the only module of the router that imports vLLM, and it is imported only once vLLM has been.

The manager has two tables. `lazy_parsers` has the module and the class's name for each parser that
is registered with a decorator, and for vLLM's own. `tool_parsers` has the classes that were
registered directly, and those that have been loaded from the first table.
"""

from types import ModuleType
from typing import Any, NamedTuple

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tokenizers import get_tokenizer
from vllm.tool_parsers import ToolParserManager, register_lazy_tool_parsers

from callgate_parsers.formats.registry import register_format
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.formats.plugin_imports import PluginImports
from callgate_router.models.formats.vllm_adapter import VllmParser, vllm_format


class SavedRegistry(NamedTuple):
    """A copy of the two tables of `ToolParserManager`."""

    tool_parsers: dict[str, Any]
    lazy_parsers: dict[str, Any]


def save_registry() -> SavedRegistry:
    return SavedRegistry(dict(ToolParserManager.tool_parsers), dict(ToolParserManager.lazy_parsers))


def restore_registry(saved: SavedRegistry | None, imports: PluginImports) -> None:
    """Put the tables back as they were saved, or with None, as they are when vLLM is imported."""
    # The modules whose registrations are undone here must run again for the next plugin.
    imports.note_modules_holding(ToolParserManager)
    ToolParserManager.tool_parsers.clear()
    ToolParserManager.lazy_parsers.clear()
    if saved:
        ToolParserManager.tool_parsers.update(saved.tool_parsers)
        ToolParserManager.lazy_parsers.update(saved.lazy_parsers)
    else:
        register_lazy_tool_parsers()


def register_parsers(
    plugin: ModuleType, checkpoint: Checkpoint | None, imports: PluginImports
) -> None:
    """Register a format for each parser that the plugin, which has just run, gave to vLLM."""
    names = _names_registered_by(plugin)
    if not names:
        return
    if not checkpoint:
        raise ConfigError(
            "a plugin for vLLM needs a tokenizer: "
            "give a model, and the template with --chat-template"
        )
    tokenizer = get_tokenizer(
        str(checkpoint.tokenizer_folder),
        tokenizer_mode="mistral" if checkpoint.mistral_file else "hf",
        trust_remote_code=checkpoint.config.trust_remote_code,
    )
    for name in names:
        parser = VllmParser(
            parser_class=ToolParserManager.get_tool_parser(name),
            request_class=ChatCompletionRequest,
            tokenizer=tokenizer,
            special_tokens=tuple(checkpoint.tokenizer.special_tokens.values()),
        )
        register_format(name, vllm_format(parser))
        imports.note_modules_holding(parser.parser_class)


def _names_registered_by(plugin: ModuleType) -> list[str]:
    """Return the plugin's names. vLLM's own are left out, since Callgate has presets for them."""
    names = []
    for name, (module_name, _) in ToolParserManager.lazy_parsers.items():
        if not module_name.startswith("vllm."):
            names.append(name)
            # vLLM would prefer a class that it has loaded under this name before.
            ToolParserManager.tool_parsers.pop(name, None)
    for name, parser_class in ToolParserManager.tool_parsers.items():
        is_defined_in_plugin = parser_class.__module__ == plugin.__name__
        if is_defined_in_plugin or any(value is parser_class for value in vars(plugin).values()):
            names.append(name)
    return names
