"""Keys with names and expiry: those that the cluster issues, and those in a file."""

import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from callgate.cli import main
from callgate_router.config.keys import key_digest
from callgate_router.config.loading import load_config
from callgate_router.core.errors import ConfigError
from callgate_router.service import key_administration
from callgate_router.tenants import directory
from tests.support.databases import usage
from tests.support.samples import user
from tests.support.servers import router, wait_for
from tests.support.tenants import access


def status(server, key, path="/v1/models"):
    return server.with_key(key).http.get(path).status_code


def keys_command(server, capsys, *words):
    capsys.readouterr()
    assert main(["keys", *words, server.url, "--key", "admin", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_key_works_on_every_router_until_it_is_revoked(replayed, in_database, capsys, caplog):
    keys = (
        in_database
        | access(a={})
        | {"admin_keys": [{"name": "ops", "digest": key_digest("admin")}]}
    )
    with router(replayed, **keys) as one, router(replayed, **keys) as other:
        issued = keys_command(
            one, capsys, "new", "--tenant", "a", "--name", "ci", "--expires", "2999-01-31"
        )
        key = issued.pop("key")
        assert (status(other, key), status(other, key, "/admin/keys")) == (200, 403)
        assert keys_command(other, capsys, "list")["data"] == [issued]
        assert (issued["expires"], issued["created_by"]) == ("2999-02-01T00:00:00Z", "ops")
        one.with_key(key).chat(user("#hello"))
        assert [row["key"] for row in usage(one, by="key")] == ["ci"]

        revoked = keys_command(one, capsys, "revoke", issued["id"])
        assert (revoked["status"], revoked["revoked_by"], status(one, key)) == (
            "revoked",
            "ops",
            401,
        )
        wait_for(lambda: status(other, key) == 401, 10)
    for action in ("issued", "revoked"):
        assert f"The admin 'ops' {action} {issued['id']}" in caplog.text
    stored = [file for file in Path(in_database["state_dir"]).parent.rglob("*") if file.is_file()]
    assert not any(key.encode() in file.read_bytes() for file in stored)
    assert key not in caplog.text


@pytest.fixture(scope="module")
def admin(replayed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    today = datetime.now(UTC).date()
    keys = [
        {"name": "old", "digest": key_digest("old"), "expires": str(today - timedelta(days=1))},
        {
            "name": "last day",
            "digest": key_digest("current"),
            "expires": str(today + timedelta(days=1)),
        },
        key_digest("unnamed"),
    ]
    database = {"database": f"sqlite:///{folder}/db", "state_dir": str(folder)}
    with router(replayed, **database, **access(acme={"keys": keys})) as server:
        yield server.with_key("admin")


def test_a_key_in_a_file_has_a_name_and_expires(admin):
    replies = [admin.with_key(key).chat(user("#hello")) for key in ("old", "current", "unnamed")]
    assert [reply.status_code for reply in replies] == [401, 200, 200]
    assert "has expired" in replies[0].text
    assert {row["key"] for row in usage(admin, by="key")} == {
        "last day",
        key_digest("unnamed")[:15],
    }


def test_an_issued_key_expires(admin, monkeypatch):
    body = {"tenant": "acme", "expires": time.time() + 3600}
    key = admin.http.post("/admin/keys", json=body).json()["key"]
    assert status(admin, key) == 200
    for module in (directory, key_administration):
        monkeypatch.setattr(module, "now", lambda: datetime.now(UTC) + timedelta(hours=1))
    assert status(admin, key) == 401
    assert admin.http.get("/admin/keys").json()["data"][-1]["status"] == "expired"


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ({"tenant": "acne"}, "did you mean 'acme'"),
        ({}, "`tenant` is required"),
        ({"tenant": "acme", "expiry": "2999-01-01"}, "unknown field `expiry`"),
        ({"tenant": "acme", "expires": "2020-01-01"}, "in the past"),
        ({"tenant": "acme", "expires": "soon"}, "such as 2027-06-30"),
        ({"tenant": "acme", "expires": "9999-12-31"}, "such as 2027-06-30"),
        ({"tenant": "acme", "expires": "999999w"}, "such as 2027-06-30"),
        ({"tenant": "acme", "name": "a\nb"}, "printable"),
    ],
)
def test_a_bad_request_for_a_key_names_its_fault(admin, body, problem):
    response = admin.http.post("/admin/keys", json=body)
    assert (response.status_code, problem in response.json()["error"]["message"]) == (400, True)


def test_revoking_by_the_key_itself_does_not_show_it(admin, capsys):
    assert main(["keys", "revoke", "cg-secret", admin.url, "--key", "admin"]) == 1
    assert capsys.readouterr().err.startswith("callgate: No issued key has this id.")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2027-06-30", "2027-07-01 00:00:00+00:00"),
        ("'2027-06-30'", "2027-07-01 00:00:00+00:00"),
        ("2027-06-30T12:00:00+02:00", "2027-06-30 10:00:00+00:00"),
        ("2027-06-30 00:00:00", "2027-06-30 00:00:00+00:00"),
        ("", "has no value"),
        ("30.06.2027", "must be a date"),
    ],
)
def test_expiry_as_people_write_it_in_yaml(tmp_path, written, expected):
    file = tmp_path / "callgate.yaml"
    key = f"{{digest: '{key_digest('k')}', expires: {written}}}"
    file.write_text(f"models: [{{model: a/b}}]\ntenants: [{{name: a, keys: [{key}]}}]")
    try:
        found = load_config(file).tenants[0].keys[0].expires
    except ConfigError as error:
        found = error
    assert expected in str(found)
