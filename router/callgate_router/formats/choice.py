"""The name of the format that the operator chose."""

import logging

from callgate_parsers.format import FormatError
from callgate_parsers.presets import LEFT_TO_THE_TEMPLATE
from callgate_parsers.registry import get_format
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.errors import ConfigError
from callgate_router.formats.plugins import load_plugin

logger = logging.getLogger(__name__)


def chosen_name(config: ModelConfig, checkpoint: Checkpoint | None) -> str | None:
    """Runs the model's plugin. None leaves the format to the template."""
    name, plugin = config.tool_call_parser, config.tool_parser_plugin
    added = load_plugin(plugin, checkpoint) if plugin else []
    if plugin and name not in added:
        logger.warning("%s is not used: set --tool-call-parser to %s.", plugin.name, " or ".join(added))
    if not name or (name in LEFT_TO_THE_TEMPLATE and name not in added):
        return None
    try:
        get_format(name)
    except FormatError as error:
        raise ConfigError(f"tool_call_parser: {error}") from None
    return name
