"""The keys at the top of a configuration, with their defaults."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from callgate_router.config.access import AccessConfig
from callgate_router.config.database import NO_DATABASE, DatabaseUrl, Retention, default_state_dir
from callgate_router.config.model import ModelConfig
from callgate_router.config.router import Listen, RouterConfig
from callgate_router.config.routes import RouteConfig, check_routes
from callgate_router.config.section import Section

__all__ = ["ClusterConfig", "Config", "ExactHistories", "ModelConfig", "StoredResponses"]

_STORE_SCHEMES = ("redis", "rediss", "valkey", "valkeys", "unix")


def _check_store_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme in _STORE_SCHEMES and (parts.port or parts.hostname or parts.path):
        return url
    raise ValueError("must be a URL such as redis://valkey:6379/0")


_StoreUrl = Annotated[str, AfterValidator(_check_store_url)]


class StoredResponses(Section):
    """How long the Responses API keeps a response, and how much it keeps for each tenant."""

    ttl_s: float = Field(default=86_400, gt=0, le=10**9)
    mb_per_tenant: float = Field(default=256, ge=0, le=10**9)


class ExactHistories(Section):
    """How long the tokens of a reply are kept for `exact_history`, and how many for each tenant."""

    ttl_s: int = Field(default=3600, gt=0, le=10**9)
    mb_per_tenant: float = Field(default=128, ge=0, le=10**9)


class ClusterConfig(AccessConfig):
    """All but the models and the routes. `tenants`, `admin_keys` and `api_keys` are inherited."""

    router: RouterConfig = RouterConfig()
    tenants_file: str | None = None  # More tenants and keys, which are reloaded when it changes.
    # The Valkey or Redis server that routers share. A repr omits it, as it may hold a password.
    store: _StoreUrl | None = Field(default=None, repr=False)
    stored_responses: StoredResponses = StoredResponses()
    exact_histories: ExactHistories = ExactHistories()
    database: DatabaseUrl | None = Field(default=None, repr=False)
    retention: Retention = Retention()
    capture: bool = False  # As a tenant's `capture`, for requests with `api_keys` or with no key.
    # Whether routers print a line for each request. With None, only `callgate serve`'s do.
    log_requests: bool | None = None
    usage_log: str | None = None
    json_log: str | None = None
    state_dir: str | None = None  # See `state_folder`.
    otlp_endpoint: str | None = Field(default=None, pattern="^https?://")
    # Each router and engine replica serves its metrics on its node's first free port from this one.
    metrics_port: int = Field(default=9400, ge=1, le=65000)
    # One port that serves the metrics of all the engines on a node.
    engines_metrics_port: int | None = Field(default=None, ge=1, le=65535)
    # How long a replica that has been told to stop may take to finish its streams.
    drain_timeout_s: float = Field(default=600, ge=0)

    @property
    def database_url(self) -> str | None:
        """The `database`, or else the one in this process's environment, if there is any."""
        url = self.database or os.environ.get("CALLGATE_DATABASE", "").strip()
        return url if url and url != NO_DATABASE else None

    @property
    def state_folder(self) -> Path:
        """The folder on a router's machine for what must outlive the router."""
        return Path(self.state_dir or default_state_dir((self.router.listen or Listen()).port))


class Config(ClusterConfig):
    """A whole configuration."""

    models: tuple[ModelConfig, ...]
    routes: tuple[RouteConfig, ...] = ()

    @property
    def cluster(self) -> ClusterConfig:
        keys = {key: getattr(self, key) for key in ClusterConfig.model_fields}
        return ClusterConfig.model_construct(**keys)

    @property
    def model_names(self) -> list[str]:
        """Every model's name and aliases, and the names of its adapters."""
        return _names_of(self.models)

    @property
    def served_names(self) -> list[str]:
        """Every name that a client may use: those of the models and those of the routes."""
        return self.model_names + [route.name for route in self.routes]

    @field_validator("models")
    @classmethod
    def _check_names_are_unique(cls, models: tuple[ModelConfig, ...]) -> tuple[ModelConfig, ...]:
        if not models:
            raise ValueError("name at least one model")
        check_names_are_unique(_names_of(models))
        return models

    @model_validator(mode="after")
    def _check_routes_and_tenants_have_known_models(self) -> Self:
        check_routes(self.routes, self.model_names)
        self.check_models(self.served_names)
        return self


def _names_of(models: tuple[ModelConfig, ...]) -> list[str]:
    return [name for model in models for name in (*model.names, *model.adapter_names)]


def check_names_are_unique(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the name {name!r} is used more than once")
