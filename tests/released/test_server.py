"""What a release's routers wrote to the usage log, to Valkey and on their page of metrics."""

import json
from datetime import datetime

import pytest

from tests.released import snapshots
from tests.released.releases import differences, read_json
from tests.released.scenario import Scenario
from tests.released.valkey_dump import connect, restore_keys
from tests.support.samples import user
from tests.support.tenants import needs_valkey, records, valkey

pytestmark = needs_valkey


@pytest.fixture(scope="module")
def scenario(release, tmp_path_factory):
    return Scenario(release, tmp_path_factory.mktemp("scenario"))


@pytest.fixture(scope="module")
def store():
    with valkey() as store:
        yield store


@pytest.fixture(scope="module")
def server(scenario, store):
    """Today's router, after it has been sent the requests that the release was sent."""
    with connect(store) as client:
        client.flushall()
    with scenario.serve(store) as server:
        responses = scenario.send_requests(server)
        with scenario.open_stream(server):
            pass
        records(scenario.usage_log, len(responses) + 1)
        yield server


@pytest.fixture
def upgraded(release, server, store):
    """Today's router, with nothing in Valkey but what the release left there."""
    restore_keys(store, read_json(release / "server" / "valkey.json"))
    return server


def comparable(record):
    """Return a usage record with only the form of each value that differs from run to run."""
    forms = {
        "id": record["id"].partition("_")[0],
        "time": datetime.fromisoformat(record["time"]).tzname(),
        "seconds": type(record["seconds"]),
    }
    if record["outcome"] == "cancelled":  # The open stream, which has no request id of its own.
        forms |= {name: type(record[name]) for name in ("x_request_id", "output_tokens")}
    return record | forms


def test_usage_records_keep_their_fields_and_values(release, scenario, server):
    lines = (release / "server" / "usage.jsonl").read_text().splitlines()
    released = [comparable(json.loads(line)) for line in lines]
    today = [comparable(record) for record in records(scenario.usage_log)[: len(released)]]
    assert differences(released, today) == []


def series(metrics):
    """Return each metric's type and the names of its labels, and each label with each value."""
    found = set()
    for name, metric in metrics.items():
        found.add((name, metric["type"], *sorted(metric["labels"])))
        for label, values in metric["labels"].items():
            found |= {(name, f"{label}={value}") for value in values}
    return found


def test_a_routers_metrics_keep_their_names_types_and_labels(release, server):
    released = read_json(release / "server" / "metrics.json")["router"]
    assert series(released) - series(snapshots.router_metrics(server)) == set()


def test_an_engines_metrics_keep_their_names_types_and_labels(release, scenario):
    released = read_json(release / "server" / "metrics.json")["engine"]
    assert series(released) - series(snapshots.replica_metrics(scenario.model)) == set()


def test_a_stored_response_can_be_read_and_deleted(release, scenario, upgraded):
    stored = read_json(release / "server" / "response.json")
    owner = upgraded.with_key(scenario.response_owner).http
    url = f"/v1/responses/{stored['id']}"
    assert differences(stored, owner.get(url).json()) == []
    assert (owner.delete(url).status_code, owner.get(url).status_code) == (200, 404)


def test_a_stored_response_continues_with_the_same_prompt(release, scenario, upgraded):
    stored = read_json(release / "server" / "response.json")
    released_prompt = (release / "server" / "continued_prompt.txt").read_text()
    assert scenario.continue_from(upgraded, stored) == released_prompt


@pytest.mark.parametrize("tenant", ["few-requests", "few-tokens", "one-at-a-time"])
def test_a_quota_that_was_spent_before_the_upgrade_is_still_spent(upgraded, store, tenant):
    client = upgraded.with_key(tenant)
    with_released_keys = client.chat(user("Hi")).status_code
    with connect(store) as valkey_client:
        valkey_client.flushall()
    without_them = client.chat(user("Hi")).status_code
    assert (with_released_keys, without_them) == (429, 200)
