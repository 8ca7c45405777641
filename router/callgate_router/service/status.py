"""The state of a whole cluster, as `/admin/status` gives it."""

from msgspec import Struct


class ReplicaLoad(Struct, frozen=True):
    """The requests of one engine replica, and how full its KV cache is, from 0 to 1."""

    name: str
    running: int
    waiting: int
    kv_cache_usage: float
    version: str = ""  # The version of the model that it runs.
    is_prefiller: bool = False
    queued_tokens: int = 0


class DeploymentStatus(Struct, frozen=True):
    """What Serve says about the routers, or about one model's engines."""

    status: str
    message: str
    states: dict[str, int]  # How many replicas are in each of Serve's states.
    loads: list[ReplicaLoad] = []
    version: str | None = None  # The version that the model's configuration asks for.
    problem: str | None = None  # Why that configuration is not served.
    adapters: dict[str, str | None] = {}  # Why each cannot be loaded, or None, by its name.
    prefill: "DeploymentStatus | None" = None


class RouteStatus(Struct, frozen=True):
    """A route as it is in force."""

    weights: dict[str, float]  # By the name of the target.
    fallbacks: tuple[str, ...]


class ClusterStatus(Struct, frozen=True):
    """The status of the routers, and of each model by its name."""

    routers: DeploymentStatus
    models: dict[str, DeploymentStatus]
    refused_edit: str | None = None  # Why the configuration or the tenants' file is not in force.
    needs_restart: tuple[str, ...] = ()  # The edited keys that cannot change while running.
    routes: dict[str, RouteStatus] = {}
