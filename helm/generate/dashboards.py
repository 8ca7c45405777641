"""This module defines the Grafana dashboards. To add a panel, add it to `PANELS`."""

import json
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.dashboard import VariableRefresh

from helm.generate.queries import (
    BY_TARGET,
    JOB_FILTER,
    ROUTE_FILTER,
    TENANT_FILTER,
    cached_prompt_share,
    gauge,
    invalid_call_rate,
    invalid_call_share,
    percentiles,
    prefix_hit_share,
    rate,
    repaired_call_share,
    target_percentile,
    target_share,
)


class Panel(NamedTuple):
    """A panel is a graph over time."""

    title: str
    unit: str  # One of Grafana's unit ids. "short" is a plain number.
    queries: dict[str, str]  # PromQL by legend, in which {{label}} stands for a label's value.


_DATA_SOURCE = DataSourceRef(type_val="prometheus", uid="${source}")
_PANEL_WIDTH = 12  # Of Grafana's 24 columns.
_PANEL_HEIGHT = 8
_REPLICA_LABELS = "model, instance, slot"
_TARGET = "{{route}}: {{model}}"
_REPLICA_LEGEND = "{{model}} {{instance}} {{slot}}"
# Each variable offers the values that the label of its name has in this series.
_VARIABLE_SERIES = {
    "job": "callgate_routers",
    "model": f"callgate_open_requests{{{JOB_FILTER}}}",
    "tenant": f"callgate_open_requests{{{JOB_FILTER}}}",
}

# The panels of each dashboard, by its name.
PANELS: dict[str, list[Panel]] = {
    "service": [
        Panel("Requests", "reqps", {"{{outcome}}": rate("requests_total", by="outcome")}),
        Panel(
            "Open requests",
            "short",
            {"{{model}}": gauge("open_requests", by="model", where=TENANT_FILTER)},
        ),
        Panel("Time to first token", "s", percentiles("time_to_first_token", by="model")),
        Panel("Time between tokens", "s", percentiles("time_between_tokens", by="model")),
        Panel(
            "Tokens a second",
            "short",
            {
                "prompt": rate("prompt_tokens_total", by="job"),
                "cached": rate("cached_tokens_total", by="job"),
                "output": rate("output_tokens_total", by="job"),
            },
        ),
        Panel("Images in prompts", "ops", {"{{model}}": rate("images_total", by="model")}),
        Panel(
            "Inputs embedded or scored",
            "ops",
            {"{{model}}": rate("pooled_inputs_total", by="model")},
        ),
        Panel("Refusals", "reqps", {"{{reason}}": rate("refusals_total", by="reason")}),
        Panel(
            "Streams that moved to another engine",
            "reqps",
            {"{{model}}": rate("resumed_streams_total", by="model")},
        ),
        Panel(
            "Requests whose schemas cost too much to enforce in full",
            "reqps",
            {"{{model}}": rate("relaxed_grammars_total", by="model")},
        ),
        Panel(
            "Requests with exact_history, by how their prompt was built",
            "reqps",
            {"{{outcome}}": rate("histories_total", by="outcome")},
        ),
        Panel(
            "Routers",
            "short",
            {
                "running": gauge("routers", by="job", where=JOB_FILTER),
                "with the store": gauge("store_up", by="job", where=JOB_FILTER),
            },
        ),
    ],
    "tenants": [
        Panel("Requests", "reqps", {"{{tenant}}": rate("requests_total", by="tenant")}),
        Panel(
            "Open requests",
            "short",
            {"{{tenant}}": gauge("open_requests", by="tenant", where=TENANT_FILTER)},
        ),
        Panel(
            "Prompt tokens a second",
            "short",
            {"{{tenant}}": rate("prompt_tokens_total", by="tenant")},
        ),
        Panel(
            "Output tokens a second",
            "short",
            {"{{tenant}}": rate("output_tokens_total", by="tenant")},
        ),
        Panel(
            "Cached share of prompts",
            "percentunit",
            {"{{tenant}}": cached_prompt_share(by="tenant")},
        ),
        Panel(
            "Tokens computed again, by why the cache missed",
            "short",
            {"{{tenant}} {{reason}}": rate("cache_missed_tokens_total", by="tenant, reason")},
        ),
        Panel("Queue wait", "s", percentiles("queue_wait", by="tenant")),
        Panel(
            "Refusals",
            "reqps",
            {"{{tenant}} {{reason}}": rate("refusals_total", by="tenant, reason")},
        ),
        Panel(
            "Spent share of budgets",
            "percentunit",
            {
                "{{tenant}} {{budget}}": gauge(
                    "budget_used_ratio",
                    by="tenant, budget",
                    where=f'{JOB_FILTER}, tenant=~"$tenant"',
                    aggregate="max",
                )
            },
        ),
        Panel(
            "Batch lines that made way",
            "ops",
            {"{{tenant}}": rate("preemptions_total", by="tenant")},
        ),
    ],
    "tool-calls": [
        Panel(
            "Calls that are not valid, by model",
            "percentunit",
            {"{{model}}": invalid_call_share(by="model")},
        ),
        Panel(
            "Calls that are not valid, by tenant",
            "percentunit",
            {"{{tenant}}": invalid_call_share(by="tenant")},
        ),
        Panel("Repaired calls", "percentunit", {"{{model}}": repaired_call_share(by="model")}),
        Panel("Calls", "ops", {"{{outcome}}": rate("tool_calls_total", by="outcome")}),
        Panel(
            "What is wrong",
            "ops",
            {"{{model}} {{outcome}}": invalid_call_rate(by="model, outcome")},
        ),
    ],
    "routes": [
        Panel(
            "Failed requests", "percentunit", {_TARGET: target_share("requests_total", "failed")}
        ),
        Panel(
            "Valid calls",
            "percentunit",
            {_TARGET: target_share("tool_calls_total", "valid|repaired")},
        ),
        Panel(
            "Time to first token",
            "s",
            {
                f"{_TARGET} p50": target_percentile("time_to_first_token", 0.5),
                f"{_TARGET} p99": target_percentile("time_to_first_token", 0.99),
            },
        ),
        Panel(
            "Time between tokens, p50",
            "s",
            {_TARGET: target_percentile("time_between_tokens", 0.5)},
        ),
        Panel("Requests", "reqps", {_TARGET: rate("requests_total", BY_TARGET, ROUTE_FILTER)}),
        Panel("Weights", "short", {_TARGET: gauge("route_weight", BY_TARGET, aggregate="max")}),
        Panel(
            "Requests that a target passed to a fallback",
            "reqps",
            {
                _TARGET + " {{reason}}": rate(
                    "fallbacks_total", f"{BY_TARGET}, reason", ROUTE_FILTER
                )
            },
        ),
    ],
    "engines": [
        Panel(
            "Models that are not served as configured",
            "short",
            {"{{model}}": gauge("model_failed", by="model", aggregate="max")},
        ),
        Panel(
            "Replicas", "short", {"{{model}} {{role}}": gauge("engine_replicas", by="model, role")}
        ),
        Panel(
            "Requests",
            "short",
            {
                "{{model}} running": gauge("engine_running_requests", by="model"),
                "{{model}} waiting": gauge("engine_waiting_requests", by="model"),
            },
        ),
        Panel(
            "Running requests by replica",
            "short",
            {_REPLICA_LEGEND: gauge("engine_running_requests", by=_REPLICA_LABELS)},
        ),
        Panel(
            "KV cache in use",
            "percentunit",
            {
                _REPLICA_LEGEND: gauge(
                    "engine_kv_cache_usage_ratio", _REPLICA_LABELS, aggregate="max"
                )
            },
        ),
        Panel(
            "Loaded adapters",
            "short",
            {_REPLICA_LEGEND: gauge("engine_loaded_adapters", by=_REPLICA_LABELS)},
        ),
        Panel(
            "Prompt tokens still to be computed",
            "short",
            {_REPLICA_LEGEND: gauge("engine_queued_tokens", by=_REPLICA_LABELS)},
        ),
        Panel(
            "Cache that live sessions need",
            "percentunit",
            {_REPLICA_LEGEND: gauge("engine_cache_fill_ratio", _REPLICA_LABELS, aggregate="max")},
        ),
        Panel(
            "Sessions on hold", "short", {"{{model}}": gauge("engine_sessions_on_hold", by="model")}
        ),
        Panel("Prefix hits", "percentunit", {"{{model}}": prefix_hit_share(by="model")}),
        Panel("Queue wait", "s", percentiles("queue_wait", by="model")),
    ],
}


def dashboards() -> Iterator[tuple[str, Any]]:
    """Yield the name of each dashboard, and its JSON model as plain data."""
    for name, panels in PANELS.items():
        text = JSONEncoder().encode(_build_dashboard(name, panels).build())
        yield name, json.loads(text)


def _build_dashboard(name: str, panels: list[Panel]) -> dashboard.Dashboard:
    builder = dashboard.Dashboard(f"Callgate: {name.replace('-', ' ')}")
    builder.uid(f"callgate-{name}").tags(["callgate"])
    builder.refresh("30s").time("now-3h", "now")
    builder.with_variable(dashboard.DatasourceVariable("source").type("prometheus"))
    for label, series in _VARIABLE_SERIES.items():
        builder.with_variable(_build_variable(label, series))
    for panel_id, panel in enumerate(panels, start=1):
        builder.with_panel(_build_panel(panel_id, panel))
    return builder


def _build_variable(label: str, series: str) -> dashboard.QueryVariable:
    """Return a drop-down list in which one, several or all values of a label can be chosen."""
    builder = dashboard.QueryVariable(label)
    builder.datasource(_DATA_SOURCE).query(f"label_values({series}, {label})")
    builder.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    builder.multi(True).include_all(True).all_value(".*")
    return builder


def _build_panel(panel_id: int, panel: Panel) -> timeseries.Panel:
    builder = timeseries.Panel()
    builder.id(panel_id).title(panel.title).unit(panel.unit).min(0)
    builder.datasource(_DATA_SOURCE).span(_PANEL_WIDTH).height(_PANEL_HEIGHT)
    for ref_id, (legend, query) in zip(ascii_uppercase, panel.queries.items(), strict=False):
        builder.with_target(prometheus.Dataquery().ref_id(ref_id).expr(query).legend_format(legend))
    builder.legend(common.VizLegendOptions().show_legend(True))
    return builder
