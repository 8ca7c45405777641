"""The Grafana dashboards. A panel is its title, its unit, and a query for each legend."""

import json
from collections.abc import Iterator
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.dashboard import VariableRefresh

Panel = tuple[str, str, dict[str, str]]

SOURCE = DataSourceRef(type_val="prometheus", uid="${source}")
JOB = 'job=~"$job"'
MODEL = f'{JOB}, model=~"$model"'
TENANT = f'{MODEL}, tenant=~"$tenant"'
REPLICA = "{{model}} {{instance}} {{slot}}"
VARIABLES = {"job": "callgate_routers", "model": f"callgate_open_requests{{{JOB}}}"}
VARIABLES["tenant"] = VARIABLES["model"]


def rate(metric: str, by: str, where: str = TENANT) -> str:
    return f"sum by ({by}) (rate(callgate_{metric}{{{where}}}[$__rate_interval]))"


def now(metric: str, by: str, where: str = MODEL, fold: str = "sum") -> str:
    return f"{fold} by ({by}) (callgate_{metric}{{{where}}})"


def quantiles(metric: str, by: str) -> dict[str, str]:
    buckets = rate(f"{metric}_seconds_bucket", f"{by}, le")
    return {f"{{{{{by}}}}} p{rank}": f"histogram_quantile(0.{rank}, {buckets})" for rank in (50, 99)}


def share(part: str, whole: str) -> str:
    return f"{part} / {whole}"


def bad_calls(by: str) -> str:
    return share(rate("tool_calls_total", by, f'{TENANT}, outcome!="valid"'), rate("tool_calls_total", by))


PANELS: dict[str, list[Panel]] = {
    "service": [
        ("Requests", "reqps", {"{{outcome}}": rate("requests_total", "outcome")}),
        ("Open requests", "short", {"{{model}}": now("open_requests", "model", TENANT)}),
        ("Time to first token", "s", quantiles("time_to_first_token", "model")),
        ("Time between tokens", "s", quantiles("time_between_tokens", "model")),
        (
            "Tokens a second",
            "short",
            {kind: rate(f"{kind}_tokens_total", "job") for kind in ("prompt", "cached", "output")},
        ),
        ("Refusals", "reqps", {"{{reason}}": rate("refusals_total", "reason")}),
        ("Streams that moved to another engine", "reqps", {"{{model}}": rate("resumed_streams_total", "model")}),
        ("Routers", "short", {"running": now("routers", "job", JOB), "with the store": now("store_up", "job", JOB)}),
    ],
    "tenants": [
        ("Requests", "reqps", {"{{tenant}}": rate("requests_total", "tenant")}),
        ("Open requests", "short", {"{{tenant}}": now("open_requests", "tenant", TENANT)}),
        ("Prompt tokens a second", "short", {"{{tenant}}": rate("prompt_tokens_total", "tenant")}),
        ("Output tokens a second", "short", {"{{tenant}}": rate("output_tokens_total", "tenant")}),
        (
            "Cached share of prompts",
            "percentunit",
            {"{{tenant}}": share(rate("cached_tokens_total", "tenant"), rate("prompt_tokens_total", "tenant"))},
        ),
        ("Queue wait", "s", quantiles("queue_wait", "tenant")),
        ("Refusals", "reqps", {"{{tenant}} {{reason}}": rate("refusals_total", "tenant, reason")}),
    ],
    "tool-calls": [
        ("Calls that are not valid, by model", "percentunit", {"{{model}}": bad_calls("model")}),
        ("Calls that are not valid, by tenant", "percentunit", {"{{tenant}}": bad_calls("tenant")}),
        ("Calls", "ops", {"{{outcome}}": rate("tool_calls_total", "outcome")}),
        (
            "What is wrong",
            "ops",
            {"{{model}} {{outcome}}": rate("tool_calls_total", "model, outcome", f'{TENANT}, outcome!="valid"')},
        ),
    ],
    "engines": [
        ("Replicas", "short", {"{{model}}": now("engine_replicas", "model")}),
        (
            "Requests",
            "short",
            {f"{{{{model}}}} {state}": now(f"engine_{state}_requests", "model") for state in ("running", "waiting")},
        ),
        (
            "Running requests by replica",
            "short",
            {REPLICA: now("engine_running_requests", "model, instance, slot")},
        ),
        (
            "KV cache in use",
            "percentunit",
            {REPLICA: now("engine_kv_cache_usage_ratio", "model, instance, slot", fold="max")},
        ),
        (
            "Prefix hits",
            "percentunit",
            {
                "{{model}}": share(
                    rate("engine_prefix_hit_tokens_total", "model", MODEL),
                    rate("engine_prompt_tokens_total", "model", MODEL),
                )
            },
        ),
        ("Queue wait", "s", quantiles("queue_wait", "model")),
    ],
}


def dashboards() -> Iterator[tuple[str, Any]]:
    for name, panels in PANELS.items():
        board = dashboard.Dashboard(f"Callgate: {name.replace('-', ' ')}").uid(f"callgate-{name}").tags(["callgate"])
        board.refresh("30s").time("now-3h", "now").with_variable(
            dashboard.DatasourceVariable("source").type("prometheus")
        )
        for label, series in VARIABLES.items():
            variable = dashboard.QueryVariable(label).datasource(SOURCE).query(f"label_values({series}, {label})")
            board.with_variable(
                variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED).multi(True).include_all(True).all_value(".*")
            )
        for number, (title, unit, queries) in enumerate(panels, 1):
            panel = timeseries.Panel().id(number).title(title).unit(unit).min(0).datasource(SOURCE).span(12).height(8)
            for letter, (legend, query) in zip("ABCDEF", queries.items(), strict=False):
                panel.with_target(prometheus.Dataquery().ref_id(letter).expr(query).legend_format(legend))
            board.with_panel(panel.legend(common.VizLegendOptions().show_legend(True)))
        yield name, json.loads(JSONEncoder().encode(board.build()))
