"""Comparing two configurations: what an edit changes, and which keys need a restart."""

from collections.abc import Iterator

from callgate_router.config.access import AccessConfig
from callgate_router.config.schema import ClusterConfig, Config

_FOLLOWED_KEYS = {*AccessConfig.model_fields, "router.replicas"}


def keys_that_need_restart(running: ClusterConfig, edited: ClusterConfig) -> tuple[str, ...]:
    """The keys, such as `router.cors.allowed_origins`, that differ and cannot change in a run."""
    return tuple(_differing_keys(running.model_dump(), edited.model_dump()))


def describe_changes(before: Config, after: Config) -> list[str]:
    """The models and routes that an edit adds, removes or changes."""
    changes = []
    for kind in ("model", "route"):
        old, new = ({each.name: each for each in getattr(it, f"{kind}s")} for it in (before, after))
        for name in old | new:
            if old.get(name) != new.get(name):
                verb = "added" if name not in old else "removed" if name not in new else "changed"
                changes.append(f"the {kind} {name} is {verb}")
    if before.router.replicas != after.router.replicas:
        changes.append("router.replicas is changed")
    return changes


def _differing_keys(old: object, new: object, path: str = "") -> Iterator[str]:
    if old == new or path in _FOLLOWED_KEYS:
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield path
        return
    for key in old:
        yield from _differing_keys(old[key], new[key], f"{path}.{key}" if path else key)
