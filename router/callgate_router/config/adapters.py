"""The keys of an entry of a model's `adapters`."""

from typing import Any

from callgate_router.config.section import Name, Section


class AdapterConfig(Section):
    """A LoRA adapter of a model, which clients use under a name of its own."""

    name: Name
    path: Name  # A folder, or a name on the hub.
    revision: str | None = None


def adapter_names_of_entry(entry: dict[Any, Any]) -> tuple[str, ...]:
    """Return the names of a model's adapters, even if its other keys are invalid."""
    adapters = entry.get("adapters")
    if not isinstance(adapters, list | tuple):
        return ()
    return tuple(
        str(each["name"]) for each in adapters if isinstance(each, dict) and "name" in each
    )
