"""Loading a model while others are being loaded or served."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.model import Model

logger = logging.getLogger(__name__)

_loading = threading.Lock()


def load_beside_others(config: ModelConfig, warms_up: bool = False) -> Model:
    """Load a model that is about to be served, in any thread.

    Models download side by side. The rest is done for one at a time, since it imports libraries
    and plugins in ways that are not safe in two threads. `warms_up` is for a router.
    """
    checkpoint = Checkpoint(config)
    with _loading, ThreadPoolExecutor(1) as meanwhile:
        if warms_up:
            meanwhile.submit(checkpoint.tokenizer.warm_up)
        model = Model(config, checkpoint)
    for name, adapter in model.adapters.items():
        if adapter.problem:
            logger.error("The adapter %s cannot be loaded: %s", name, adapter.problem)
    if config.chat_template and not (model.checkpoint.mistral_file or model.pooler):
        if not model.chat:
            raise ConfigError(f"{config.chat_template.name} is empty")
        analysis = model.chat.resolved_format.analysis
        if not analysis.renders:
            cause = f": {analysis.crash.error}" if analysis.crash else ""
            raise ConfigError(
                f"{config.chat_template.name} does not render a user's message{cause}"
            )
    return model
