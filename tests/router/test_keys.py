"""Whose key opens what, and edits of the tenants while the router serves."""

import json
from types import SimpleNamespace

import pytest

from callgate.cli import main
from callgate_router.config.access import digest
from callgate_router.config.loading import parse_config
from callgate_router.errors import ConfigError
from callgate_router.tenants import directory
from tests.samples import user
from tests.servers import router, wait_for
from tests.tenants import access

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
    models = (replayed | {"aliases": ["alias"]}, replayed | {"name": "secret"})
    with router(*models, **access(acme={"models": ["alias"]}, zed={})) as server:
        yield server


@pytest.mark.parametrize(("method", "path"), ROUTES)
@pytest.mark.parametrize("key", ["wrong", digest("acme")])
def test_every_route_but_health_needs_a_key(shared, method, path, key):
    client = shared.with_key(key)
    response = client.http.request(method, path)
    assert (response.status_code, response.json()["error"]["code"]) == (401, "invalid_api_key")
    assert client.healthy()


@pytest.mark.parametrize(
    ("path", "tenant", "admin"), [("/metrics", 403, 200), ("/admin/tenants", 403, 200), ("/v1/models", 200, 403)]
)
def test_admin_routes_and_tenants_routes_take_their_own_keys(shared, path, tenant, admin):
    assert [shared.with_key(key).http.get(path).status_code for key in ("acme", "admin")] == [tenant, admin]


def test_a_key_may_come_as_x_api_key(shared):
    assert shared.http.get("/v1/models", headers={"x-api-key": "acme"}).status_code == 200


def test_a_tenant_sees_only_its_own_models(shared):
    acme = shared.with_key("acme")
    assert [model.id for model in acme.sdk.models.list()] == ["m", "alias"]
    assert [model.id for model in shared.with_key("zed").sdk.models.list()] == ["m", "alias", "secret"]
    assert acme.chat(user("#hello"), model="secret").status_code == 404
    assert acme.http.post("/tokenize", json={"model": "secret", "prompt": "a"}).status_code == 404
    assert "secret" not in acme.chat(user("#hello"), model="secre").text


def test_unknown_models_and_paths_add_no_series(shared):
    zed, admin = shared.with_key("zed"), shared.with_key("admin")
    zed.chat(user("#hello"), model="unknown"), zed.http.get("/v1/unknown")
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
        ([{"name": name, "keys": [digest("k")]} for name in "ab"], "'a' and 'b' have the same key"),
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
    monkeypatch.setattr(directory, "RELOAD_EVERY_S", 0.05)
    file = tmp_path / "tenants.yaml"
    file.write_text(json.dumps(access(old={})))
    with router(replayed | {"replay_step_ms": 5}, tenants_file=str(file)) as server:
        yield server, file


def test_keys_and_limits_change_and_a_stream_goes_on(followed):
    server, file = followed
    old, new = server.with_key("old"), server.with_key("new")
    with old.stream(user("#long"), max_tokens=300) as stream:
        file.write_text(json.dumps(access(new={"limits": {"requests_per_minute": 1}})))
        wait_for(lambda: old.http.get("/v1/models").status_code == 401)
        assert b'"finish_reason":"length"' in stream.read()
    assert [new.chat(user("#hello")).status_code for _ in range(2)] == [200, 429]


@pytest.mark.parametrize("text", ["tenants: [", "", "tenants: [{name: a, keys: [plain]}]", "tenant: []", None])
def test_a_broken_edit_keeps_the_old_keys_until_it_is_mended(followed, text):
    server, file = followed
    file.unlink() if text is None else file.write_text(text)
    wait_for(lambda: server.metric("callgate_tenants_in_force") == 0)
    assert str(file) in server.with_key("admin").http.get("/admin/tenants").json()["refused_edit"]
    assert [server.with_key(key).http.get("/v1/models").status_code for key in ("old", "none")] == [200, 401]
    file.write_text(json.dumps(access(new={})))
    wait_for(lambda: server.metric("callgate_tenants_in_force") == 1)
    assert server.with_key("new").http.get("/v1/models").status_code == 200


@pytest.mark.parametrize("text", ["tenants: [", "", json.dumps(access(new={}))])
def test_a_router_that_starts_later_refuses_the_same_edits(tmp_path, text):
    kept, file = [None], tmp_path / "tenants.yaml"
    memory = SimpleNamespace(recall=lambda: kept[-1], keep=kept.append)
    config = parse_config({"models": [{"model": "m"}], "tenants_file": str(file)})
    file.write_text(json.dumps(access(old={"models": ["m"], "limits": {"concurrent_requests": 1}})))
    first = directory.Directory(config, memory)
    file.write_text(text)
    later, is_good = directory.Directory(config, memory), "new" in text
    assert (later.tenant("old"), later.tenant("wrong")) == (None if is_good else first.tenant("old"), None)
    assert (bool(later.tenant("new")), not later.problem) == (is_good, is_good)
