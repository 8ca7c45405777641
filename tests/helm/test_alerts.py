"""Each alert, run by promtool on series that should raise it and on series that should not."""

import json

import pytest

from helm.generate.files import ROOT
from tests.helm.chart import needs, render, run

pytestmark = needs("helm", "promtool")

MODEL = {"model": "m"}
OUTCOME, BOUND = 'model="m", outcome="{}"'.format, 'model="m", le="{}"'.format
# An alert's labels, and for each series its values by the minute: when all is well, and when not.
CASES = {
    "HasNoRouter": ({}, {("routers", ""): ("1x40", "1x9 stale")}),
    "ModelHasNoEngine": (
        MODEL,
        {
            ("open_requests", 'model="m"'): ("3x40", "3x40"),
            ("engine_replicas", 'model="m"'): ("1x40", "1x4 stale"),
        },
    ),
    "ModelCannotLoad": (MODEL, {("model_failed", 'model="m"'): ("0x27 1x9", "1x40")}),
    "RequestsFail": (
        MODEL,
        {
            ("requests_total", OUTCOME("ok")): ("0+100x40", "0+100x40"),
            ("requests_total", OUTCOME("failed")): ("0+4x40", "0+7x40"),
        },
    ),
    "ToolCallsAreBad": (
        MODEL,
        {
            ("tool_calls_total", OUTCOME("valid")): ("0+10x40", "0+10x40"),
            ("tool_calls_total", OUTCOME("repaired")): ("0+10x40", "0+10x40"),
            ("tool_calls_total", OUTCOME("malformed")): ("0+2x40", "0+3x40"),
        },
    ),
    "QueueIsSlow": (
        MODEL,
        {
            ("queue_wait_seconds_bucket", BOUND("10.0")): ("0+95x40", "0+80x40"),
            ("queue_wait_seconds_bucket", BOUND("30.0")): ("0+100x40", "0+100x40"),
            ("queue_wait_seconds_bucket", BOUND("+Inf")): ("0+100x40", "0+100x40"),
        },
    ),
    "KvCacheIsFull": (
        MODEL,
        {("engine_kv_cache_usage_ratio", 'model="m"'): ("0.5x20 0.99x20", "0.99x40")},
    ),
    "EnginesAreLost": (MODEL, {("resumed_streams_total", 'model="m"'): ("0x20 9x20", "0+1x40")}),
    "StoreIsDown": ({}, {("store_up", ""): ("1x27 0x9", "0x40")}),
    "UsageIsNotWritten": ({}, {("unwritten_usage_records", ""): ("0x40", "0+5x40")}),
    "TenantsEditIsRefused": ({}, {("tenants_in_force", ""): ("1x40", "0x40")}),
    "DatabaseIsDown": ({}, {("database_up", ""): ("1x27 0x9", "0x40")}),
    "BudgetIsNearlySpent": (
        {},
        {("budget_used_ratio", 'tenant="a", budget="cost_per_month"'): ("0.79x40", "0.8x40")},
    ),
}


@pytest.fixture(scope="module")
def rules():
    return render(models=[MODEL], monitoring={"prometheusOperator": True}).spec("PrometheusRule")


def test_every_alert_has_a_case_and_a_runbook_entry(rules):
    names = [rule["alert"] for rule in rules["groups"][0]["rules"]]
    assert names == [f"Callgate{name}" for name in CASES]
    runbook = (ROOT / "docs" / "monitoring.md").read_text()
    assert [name for name in names if f"| `{name}` |" not in runbook] == []


@pytest.mark.parametrize("fires", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_an_alert_fires_only_when_it_should(rules, name, fires, tmp_path):
    labels, series = CASES[name]
    firing = f'count by (job, model) (ALERTS{{alertname="Callgate{name}", alertstate="firing"}})'
    own = ", ".join(f'{key}="{value}"' for key, value in ({"job": "ns/callgate"} | labels).items())
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f'callgate_{metric}{{job="ns/callgate", {more}}}', "values": values[fires]}
            for (metric, more), values in series.items()
        ],
        "promql_expr_test": [
            {
                "expr": firing,
                "eval_time": "30m",
                "exp_samples": [{"labels": f"{{{own}}}", "value": 1}] * fires,
            }
        ],
    }
    (tmp_path / "rules").write_text(json.dumps(rules))
    (tmp_path / "test").write_text(json.dumps({"rule_files": ["rules"], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test")
