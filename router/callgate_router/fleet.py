"""The state of a whole cluster, as `/admin/status` gives it."""

from msgspec import Struct


class ReplicaLoad(Struct, frozen=True):
    name: str
    running: int
    waiting: int
    kv_cache_usage: float


class Deployment(Struct, frozen=True):
    status: str
    message: str
    states: dict[str, int]  # How many replicas are in each of Serve's states.
    loads: list[ReplicaLoad] = []


class Fleet(Struct, frozen=True):
    routers: Deployment
    models: dict[str, Deployment]
