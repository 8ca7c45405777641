"""Finding the format that the operator chose with `tool_call_parser`."""

import logging
from dataclasses import dataclass

from callgate_parsers.formats.format import Format, FormatError
from callgate_parsers.formats.presets import LEFT_TO_THE_TEMPLATE
from callgate_parsers.formats.registry import PluginFormats, get_format, plugin_scope
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.formats.plugins import load_plugin

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChosenParser:
    """A model's `tool_call_parser`, and the format that the name stands for in that model."""

    name: str
    format: Format


def find_chosen_parser(config: ModelConfig, checkpoint: Checkpoint | None) -> ChosenParser | None:
    """Run the model's plugin, if it has one, and look its parser up.

    Return None if the format is left to the chat template. A plugin that is written for vLLM needs
    the `checkpoint`, for its tokenizer.
    """
    name = config.tool_call_parser
    plugin = PluginFormats()
    if file := config.tool_parser_plugin:
        plugin = load_plugin(file, checkpoint)
        if name not in plugin.formats:
            names = " or ".join(plugin.formats)
            logger.warning("%s is not used: set --tool-call-parser to %s.", file.name, names)
    if not name or (name in LEFT_TO_THE_TEMPLATE and name not in plugin.formats):
        return None
    try:
        with plugin_scope(plugin):
            return ChosenParser(name, get_format(name))
    except FormatError as error:
        raise ConfigError(f"tool_call_parser: {error}") from None
