"""The part of a configuration that routers follow while they serve: the models and the routes.

It reaches them as plain data. Each model is validated by itself, so that a mistake in one does not
keep the others from changing.
"""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from callgate_router.config.access import AccessConfig
from callgate_router.config.adapters import adapter_names_of_entry
from callgate_router.config.loading import names_of_entry, parse_model, validate
from callgate_router.config.model import ModelConfig
from callgate_router.config.routes import RouteConfig, check_routes
from callgate_router.config.schema import check_names_are_unique
from callgate_router.config.section import Section
from callgate_router.core.errors import ConfigError


@dataclass(frozen=True)
class ModelEntry:
    """What the catalog says about one model."""

    names: tuple[str, ...]  # Its name, and then its aliases.
    config: ModelConfig | None  # None while its files are fetched, or if it cannot be served.
    problem: str | None = None  # Why what the operator asked for is not served.
    adapter_names: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.names[0]


class CatalogConfig(Section):
    """The models and the routes. Only `callgate serve` sets the other keys."""

    models: tuple[dict[str, Any], ...] = ()  # An entry without `model` only reserves its names.
    routes: tuple[RouteConfig, ...] = ()
    problems: dict[str, str] = Field(default_factory=dict)  # By the name of the model.
    # Each model's adapters as they are wanted, which `models` lacks while an edit is prepared.
    adapter_names: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    access: AccessConfig | None = None  # It replaces the tenants and keys that routers began with.
    refused_edit: str | None = None  # Why the configuration's file is not in force.
    needs_restart: tuple[str, ...] = ()  # The keys whose edits cannot be applied while running.

    def entries(self) -> list[ModelEntry]:
        """Validate each model. This reads the files that they name."""
        return [self._entry(keys) for keys in self.models]

    def _entry(self, keys: dict[str, Any]) -> ModelEntry:
        names = names_of_entry(keys)
        adapter_names = self._adapter_names(keys)
        try:
            config = parse_model(keys) if "model" in keys else None
        except ConfigError as error:
            return ModelEntry(names, None, str(error), adapter_names=adapter_names)
        return ModelEntry(names, config, self.problems.get(names[0]), adapter_names=adapter_names)

    def _adapter_names(self, keys: dict[str, Any]) -> tuple[str, ...]:
        return self.adapter_names.get(names_of_entry(keys)[0], adapter_names_of_entry(keys))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [name for keys in self.models for name in names_of_entry(keys)]
        names += [name for keys in self.models for name in self._adapter_names(keys)]
        check_names_are_unique(names)
        check_routes(self.routes, names)
        return self


def parse_catalog(data: object) -> CatalogConfig:
    return validate(CatalogConfig, data, folders=[])


def as_catalog_keys(entry: ModelEntry) -> dict[str, Any]:
    """The plain data from which a router gets this entry back, less its problem."""
    keys = entry.config.model_dump(mode="json") if entry.config else {}
    return keys | {"name": entry.name, "aliases": list(entry.names[1:])}
