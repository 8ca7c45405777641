"""Which key opens which route and model, and edits of the tenants' file while a router serves."""

import json
from types import SimpleNamespace

import pytest

from callgate.cli import main
from callgate_router.config.keys import key_digest
from callgate_router.config.loading import parse_config
from callgate_router.core import background
from callgate_router.core.errors import ConfigError
from callgate_router.tenants import directory
from tests.support.samples import user
from tests.support.servers import router, wait_for
from tests.support.tenants import access

ROUTES = [
    ("POST", "/v1/chat/completions"),
    ("POST", "/v1/completions"),
    ("GET", "/v1/models"),
    ("GET", "/v1/models/m"),
    ("POST", "/tokenize"),
    ("POST", "/detokenize"),
    ("GET", "/metrics"),
    ("GET", "/admin/tenants"),
    ("GET", "/docs"),
    ("GET", "/health/"),
]


@pytest.fixture(scope="module")
def shared(replayed):
    """A server for two tenants. `acme` may use only one of its two models."""
    models = (replayed | {"aliases": ["alias"]}, replayed | {"name": "secret"})
    with router(*models, **access(acme={"models": ["alias"]}, zed={})) as server:
        yield server


@pytest.mark.parametrize(("method", "path"), ROUTES)
@pytest.mark.parametrize("key", ["wrong", key_digest("acme")])
def test_every_route_but_health_needs_a_key(shared, method, path, key):
    client = shared.with_key(key)
    response = client.http.request(method, path)
    assert (response.status_code, response.json()["error"]["code"]) == (401, "invalid_api_key")
    assert client.healthy()


@pytest.mark.parametrize(
    ("path", "tenant", "admin"),
    [("/metrics", 403, 200), ("/admin/tenants", 403, 200), ("/v1/models", 200, 403)],
)
def test_admin_routes_and_tenants_routes_take_their_own_keys(shared, path, tenant, admin):
    assert shared.with_key("acme").http.get(path).status_code == tenant
    assert shared.with_key("admin").http.get(path).status_code == admin


def test_a_key_may_come_as_x_api_key(shared):
    assert shared.http.get("/v1/models", headers={"x-api-key": "acme"}).status_code == 200


def test_a_tenant_sees_only_its_own_models(shared):
    acme = shared.with_key("acme")
    zed = shared.with_key("zed")
    assert [model.id for model in acme.sdk.models.list()] == ["m", "alias"]
    assert [model.id for model in zed.sdk.models.list()] == ["m", "alias", "secret"]
    assert acme.chat(user("#hello"), model="secret").status_code == 404
    assert acme.http.post("/tokenize", json={"model": "secret", "prompt": "a"}).status_code == 404
    assert "secret" not in acme.chat(user("#hello"), model="secre").text


def test_unknown_models_and_paths_add_no_series(shared):
    zed = shared.with_key("zed")
    admin = shared.with_key("admin")
    zed.chat(user("#hello"), model="unknown")
    zed.http.get("/v1/unknown")
    before = admin.http.get("/metrics").text.count("\n")
    for number in range(200):
        zed.chat(user("#hello"), model=f"model{number}")
        zed.http.get(f"/v1/{number}")
    assert admin.http.get("/metrics").text.count("\n") == before


def test_a_new_key_opens_the_tenant_that_has_its_digest(replayed, capsys):
    assert main(["keys", "new", "--json"]) == 0
    made = json.loads(capsys.readouterr().out)
    with router(replayed, tenants=[{"name": "new", "keys": [made["digest"]]}]) as server:
        assert server.with_key(made["key"]).chat(user("#hello")).status_code == 200


@pytest.mark.parametrize(
    ("tenants", "problem"),
    [
        ([{"name": "a", "keys": ["cg-plain"]}], "see `callgate keys new`"),
        ([{"name": "a"}, {"name": "a"}], "more than once"),
        (
            [{"name": name, "keys": [key_digest("k")]} for name in "ab"],
            "'a' and 'b' have the same key",
        ),
        ([{"name": "a", "models": ["mm"]}], "did you mean 'm'"),
        ([{"name": "a", "limits": {"token_per_minute": 1}}], "did you mean 'tokens_per_minute'"),
        ([{"name": "a", "weight": 0}], r"tenants\[0\].weight"),
    ],
)
def test_a_wrong_tenant_is_named(tenants, problem):
    with pytest.raises(ConfigError, match=problem) as caught:
        parse_config({"models": [{"model": "m"}], "tenants": tenants})
    assert "cg-plain" not in str(caught.value)


@pytest.fixture
def followed(replayed, tmp_path, monkeypatch):
    """A server, and the tenants' file that it follows."""
    monkeypatch.setattr(directory, "POLL_EVERY_S", 0.025)
    file = tmp_path / "tenants.yaml"
    file.write_text(json.dumps(access(old={})))
    with router(replayed | {"replay_step_ms": 5}, tenants_file=str(file)) as server:
        yield server, file


def test_keys_and_limits_change_and_a_stream_goes_on(followed):
    server, file = followed
    old = server.with_key("old")
    new = server.with_key("new")
    with old.stream(user("#long"), max_tokens=300) as stream:
        file.write_text(json.dumps(access(new={"limits": {"requests_per_minute": 1}})))
        wait_for(lambda: old.http.get("/v1/models").status_code == 401)
        assert b'"finish_reason":"length"' in stream.read()
    assert [new.chat(user("#hello")).status_code for _ in range(2)] == [200, 429]
    # A large body is refused before it is decoded, which would show that it is not JSON.
    assert new.http.post("/v1/chat/completions", content=b"x" * 2**21).status_code == 429


@pytest.mark.parametrize(
    "text",
    ["tenants: [", "", "tenants: [{name: a, keys: [plain]}]", "tenant: []", "%YAML 1.3\n---", None],
)
def test_a_broken_edit_keeps_the_old_keys_until_it_is_mended(followed, text):
    server, file = followed
    if text is None:
        file.unlink()
    else:
        file.write_text(text)
    wait_for(lambda: server.metric("callgate_tenants_in_force") == 0)
    assert str(file) in server.with_key("admin").http.get("/admin/tenants").json()["refused_edit"]
    assert server.with_key("old").http.get("/v1/models").status_code == 200
    assert server.with_key("none").http.get("/v1/models").status_code == 401
    file.write_text(json.dumps(access(new={})))
    wait_for(lambda: server.metric("callgate_tenants_in_force") == 1)
    assert server.with_key("new").http.get("/v1/models").status_code == 200


def test_an_accepted_edit_is_logged_with_what_changed(followed, caplog):
    _, file = followed
    keys = {"keys": [key_digest("fresh")], "limits": {"concurrent_requests": 2}}
    file.write_text(json.dumps(access(old=keys, new={})))
    wait_for(lambda: caplog.messages)
    assert caplog.messages == [
        f"An edit of {file} is in force: 'old' gains 1 key; 'old' loses 1 key; "
        "'old' has concurrent_requests 2, was unlimited; the tenant 'new' is added."
    ]


def test_a_watcher_that_dies_is_logged_and_started_again(followed, monkeypatch, caplog):
    server, file = followed
    monkeypatch.setattr(background, "RESTART_AFTER_S", 0)
    with monkeypatch.context() as broken:
        broken.setattr(directory, "load_access", None)
        file.write_text(json.dumps(access(new={})))
        wait_for(lambda: "follows the tenants' file failed" in caplog.text)
    wait_for(lambda: server.with_key("old").http.get("/v1/models").status_code == 401)


@pytest.mark.parametrize(
    ("text", "is_accepted"),
    [("tenants: [", False), ("", False), (json.dumps(access(new={})), True)],
)
def test_a_router_that_starts_later_refuses_the_same_edits(tmp_path, text, is_accepted):
    saved = [None]
    snapshot = SimpleNamespace(load=lambda: saved[-1], save=saved.append)
    file = tmp_path / "tenants.yaml"
    config = parse_config({"models": [{"model": "m"}], "tenants_file": str(file)})
    file.write_text(json.dumps(access(old={"models": ["m"], "limits": {"concurrent_requests": 1}})))
    first = directory.TenantDirectory(config, config.served_names, snapshot)
    file.write_text(text)
    later = directory.TenantDirectory(config, config.served_names, snapshot)
    assert later.look_up("old") == (None if is_accepted else first.look_up("old"))
    assert later.look_up("wrong") is None
    assert bool(later.look_up("new")) == is_accepted
    assert (later.refused_edit is None) == is_accepted


def test_tenants_do_not_get_ahead_of_the_models_that_the_same_edit_adds(tmp_path):
    saved = [None]
    snapshot = SimpleNamespace(load=lambda: saved[-1], save=saved.append)
    file = tmp_path / "config.yaml"
    config = parse_config({"models": [{"model": "m"}], "tenants_file": str(file)})
    file.write_text(json.dumps(access(team={"models": ["m"]})))
    directory.TenantDirectory(config, ["m"], snapshot)
    file.write_text(json.dumps({"models": [{"model": "next"}]} | access(team={"models": ["next"]})))
    for served in ("m", "next"):
        tenants = directory.TenantDirectory(config, [served], snapshot)
        assert (tenants.look_up("team").tenant.models, tenants.refused_edit) == ({served}, None)
