"""A Prometheus histogram of durations that is cheap enough to update for every token.

prometheus-client's own takes two locks for each observation. This one takes none, so only the
event loop's thread may observe.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

# fmt: off
_BUCKET_BOUNDS_S = (
    0.005, 0.01, 0.015, 0.025, 0.035, 0.05, 0.075, 0.1, 0.25, 0.5,
    1, 2.5, 5, 10, 30, 60, 120, 300,
)
# fmt: on
_BUCKET_LABELS = (*(str(float(bound)) for bound in _BUCKET_BOUNDS_S), "+Inf")


class HistogramSeries:
    """The observations of a histogram for one set of label values."""

    def __init__(self) -> None:
        self.counts = [0] * len(_BUCKET_LABELS)  # For each bucket alone, not cumulative.
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_BUCKET_BOUNDS_S, seconds)] += 1
        self.sum += seconds


class DurationHistogram(Collector):
    """A histogram of seconds, with a series for each set of label values."""

    def __init__(self, name: str, description: str, label_names: Sequence[str]) -> None:
        self._name = name
        self._description = description
        self._label_names = label_names
        self._series: dict[tuple[str, ...], HistogramSeries] = {}

    def labels(self, *values: str) -> HistogramSeries:
        """Return the series with these label values, which is created on first use."""
        return self._series.setdefault(values, HistogramSeries())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._description, labels=self._label_names)
        # A scrape may run in another thread while a series is added, so this iterates over a copy.
        for label_values, series in list(self._series.items()):
            buckets = list(zip(_BUCKET_LABELS, accumulate(series.counts), strict=True))
            family.add_metric(label_values, buckets, series.sum)
        yield family
