"""Resolving a branch or a tag to a commit once, so that routers and engines load the same files."""

import logging

from huggingface_hub import HfApi, constants

from callgate_router.config.schema import ModelConfig
from callgate_router.models.files import is_local_path

logger = logging.getLogger(__name__)

PINNED_KEYS = ("revision", "tokenizer", "engine_args")  # Those that `pin_revisions` may change.


def pin_revisions(config: ModelConfig) -> ModelConfig:
    """Return the model's configuration with commits as its `revision` and `tokenizer_revision`."""
    token = config.hub_token
    commit = _resolve_commit(config.model, config.revision, token)
    engine_args = dict(config.engine_args)
    tokenizer_revision = engine_args.get("tokenizer_revision")
    tokenizer = config.tokenizer
    if tokenizer_revision and not tokenizer:
        tokenizer = config.model
    if tokenizer == config.model and not tokenizer_revision:
        engine_args["tokenizer_revision"] = commit
    elif tokenizer:
        # If it were empty, vLLM would look for the model's commit in the tokenizer's repository.
        revision = str(tokenizer_revision or "main")
        engine_args["tokenizer_revision"] = _resolve_commit(tokenizer, revision, token)
    changes = {"revision": commit, "tokenizer": tokenizer, "engine_args": engine_args}
    return config.model_copy(update=changes)


def _resolve_commit(source: str, revision: str | None, token: str | bool | None) -> str | None:
    """Return the revision's commit, or the revision itself if it cannot be resolved."""
    # A folder has no commits, and may exist only on the nodes that load it.
    if is_local_path(source):
        return revision
    try:
        hub = HfApi(token=token)
        offline = constants.HF_HUB_OFFLINE
        return hub.resolve_revision(source, revision=revision, local_files_only=offline).resolved
    except Exception as error:
        # Other nodes may have the files in their cache. If not, loading them names the cause.
        message = "Cannot resolve %s to a commit, so each replica resolves it for itself: %s"
        logger.warning(message, source, error)
        return revision
