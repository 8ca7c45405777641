"""These functions write the PromQL of the dashboards. They add `callgate_` to a metric's name."""

# Label matchers that apply the dashboard's variables. Each is for metrics that have those labels.
JOB_FILTER = 'job=~"$job"'
MODEL_FILTER = f'{JOB_FILTER}, model=~"$model"'
TENANT_FILTER = f'{MODEL_FILTER}, tenant=~"$tenant"'
ROUTE_FILTER = f'{TENANT_FILTER}, route=~".+"'
BY_TARGET = "route, model"


def rate(counter: str, by: str, where: str = TENANT_FILTER) -> str:
    """Return the query for a counter's increase in a second, summed by the labels in `by`."""
    return f"sum by ({by}) (rate(callgate_{counter}{{{where}}}[$__rate_interval]))"


def gauge(name: str, by: str, where: str = MODEL_FILTER, aggregate: str = "sum") -> str:
    """Return the query for a gauge's value, aggregated by the labels in `by`."""
    return f"{aggregate} by ({by}) (callgate_{name}{{{where}}})"


def ratio(part: str, whole: str) -> str:
    return f"{part} / {whole}"


def percentiles(histogram: str, by: str) -> dict[str, str]:
    """Return the queries for the median and the 99th percentile of a duration, by their legends."""
    label = "{{" + by + "}}"
    return {
        f"{label} p50": percentile(histogram, "0.50", by),
        f"{label} p99": percentile(histogram, "0.99", by),
    }


def percentile(histogram: str, quantile: str, by: str, where: str = TENANT_FILTER) -> str:
    buckets = rate(f"{histogram}_seconds_bucket", by=f"{by}, le", where=where)
    return f"histogram_quantile({quantile}, {buckets})"


def share(counter: str, matcher: str, by: str, where: str = TENANT_FILTER) -> str:
    """Return the query for the share of a counter whose labels fit the matcher."""
    return ratio(rate(counter, by, f"{where}, {matcher}"), rate(counter, by, where))


def invalid_call_rate(by: str) -> str:
    """Return the query for the tool calls in a second that are neither valid nor repaired."""
    return rate("tool_calls_total", by=by, where=f'{TENANT_FILTER}, outcome!~"valid|repaired"')


def invalid_call_share(by: str) -> str:
    return ratio(invalid_call_rate(by), rate("tool_calls_total", by=by))


def repaired_call_share(by: str) -> str:
    return share("tool_calls_total", 'outcome="repaired"', by)


def cached_prompt_share(by: str) -> str:
    """Return the query for the share of prompt tokens that routers report as cached."""
    return ratio(rate("cached_tokens_total", by=by), rate("prompt_tokens_total", by=by))


def prefix_hit_share(by: str) -> str:
    """Return the query for the share of prompt tokens that engines found in their prefix cache."""
    hits = rate("engine_prefix_hit_tokens_total", by=by, where=MODEL_FILTER)
    return ratio(hits, rate("engine_prompt_tokens_total", by=by, where=MODEL_FILTER))


def target_share(counter: str, outcomes: str) -> str:
    """Return the query for the share of a counter that has these outcomes, for a route's models."""
    return share(counter, f'outcome=~"{outcomes}"', by=BY_TARGET, where=ROUTE_FILTER)


def target_percentile(histogram: str, quantile: float) -> str:
    return percentile(histogram, str(quantile), by=BY_TARGET, where=ROUTE_FILTER)
