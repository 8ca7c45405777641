"""The metrics that describe the catalog. A model that is removed leaves no series behind."""

from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from callgate_router.models.catalog import Catalog


class CatalogMetrics(Collector):
    """Whether each model is served as it is configured, and the weights of the routes."""

    def __init__(self, present_catalog: Callable[[], Catalog]) -> None:
        self._present_catalog = present_catalog

    def collect(self) -> Iterator[GaugeMetricFamily]:
        catalog = self._present_catalog()
        failed = GaugeMetricFamily(
            "callgate_model_failed",
            "1 while a model, its newest version or an adapter cannot be loaded.",
            labels=["model"],
        )
        for model in (*catalog.models, *catalog.adapters):
            failed.add_metric([model.names[0]], bool(model.problem))
        yield failed

        weights = GaugeMetricFamily(
            "callgate_route_weight", "The weight of a route's target.", labels=["route", "model"]
        )
        for route in catalog.routes.values():
            for target in route.targets:
                weights.add_metric([route.name, target.model], target.weight)
        yield weights
