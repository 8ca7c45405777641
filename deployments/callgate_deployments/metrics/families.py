"""Putting the metrics of several replicas on one page."""

from collections.abc import Iterable

from prometheus_client import Metric


def labelled(family: Metric, **labels: str) -> Metric:
    """A copy in which every sample also has these labels."""
    copy = Metric(family.name, family.documentation, family.type)
    copy.samples = [sample._replace(labels=sample.labels | labels) for sample in family.samples]
    return copy


def merged(families: Iterable[Metric]) -> list[Metric]:
    """One family for each name, as Prometheus demands of a page."""
    by_name: dict[str, Metric] = {}
    for family in families:
        if family.name not in by_name:
            by_name[family.name] = Metric(family.name, family.documentation, family.type)
        by_name[family.name].samples += family.samples
    return list(by_name.values())
