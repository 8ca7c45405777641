"""Routers whose database is down, frozen or absent."""

import shutil
from pathlib import Path

import httpx
import pytest

from callgate_router.core.errors import ConfigError
from callgate_router.storage.spool import Spool
from tests.support.databases import needs_postgresql, total
from tests.support.samples import user
from tests.support.servers import router, wait_for
from tests.support.tenants import access


def ask(client):
    return client.chat(user("#hello")).status_code


@needs_postgresql
@pytest.mark.slow
def test_serving_goes_on_and_every_record_arrives_once(
    replayed, in_postgresql, postgresql_server, tmp_path
):
    keys = in_postgresql | access(a={})
    spool = Path(in_postgresql["state_dir"], "spool")
    with router(replayed, **keys) as server:
        issued = (
            server.with_key("admin").http.post("/admin/keys", json={"tenant": "a"}).json()["key"]
        )
        assert ask(server.with_key(issued)) == 200
        postgresql_server.stop()
        assert ask(server.with_key(issued)) == 200
        wait_for(lambda: server.metric("callgate_database_up") == 0)
        refusal = server.with_key("a").http.get("/v1/usage")
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (
            503,
            "database_unavailable",
        )
    # A router that starts meanwhile knows the key too, and delivers what the first has left.
    with router(replayed, **keys) as server:
        assert (ask(server.with_key(issued)), ask(server.with_key("cg-wrong"))) == (200, 401)
        shutil.copytree(spool, tmp_path / "copy")
        postgresql_server.start()
        wait_for(lambda: total(server) == 3)
        shutil.copytree(tmp_path / "copy", spool, dirs_exist_ok=True)  # As if a commit was unheard.
        wait_for(lambda: not list(spool.iterdir()))
        assert (total(server), server.metric("callgate_database_up")) == (3, 1)


@needs_postgresql
@pytest.mark.slow
def test_records_reach_the_disk_while_the_database_hangs(
    replayed, in_postgresql, postgresql_server
):
    spool = Spool(Path(in_postgresql["state_dir"], "spool"))
    with router(replayed, **in_postgresql) as server:
        with postgresql_server.frozen():
            for files in (1, 2):
                assert ask(server) == 200
                wait_for(lambda files=files: len(spool.names()) == files, 10)
                with pytest.raises(httpx.ReadTimeout):  # It asks for a delivery of its own.
                    server.http.get("/v1/usage", timeout=3.5 if files == 1 else 0.1)
        wait_for(lambda: total(server) == 2)


def test_records_arrive_without_a_disk_to_wait_on(replayed, in_sqlite):
    Path(in_sqlite["state_dir"]).write_text("not a folder")
    with router(replayed, **in_sqlite) as server:
        assert (ask(server), ask(server), total(server)) == (200, 200, 2)


def test_a_damaged_file_is_kept_and_holds_up_no_other(replayed, in_sqlite):
    folder = Path(in_sqlite["state_dir"], "spool")
    Spool(folder).add(b"{oops")
    with router(replayed, **in_sqlite) as server:
        assert (ask(server), total(server)) == (200, 1)
    assert [file.read_bytes() for file in folder.iterdir()] == [b"{oops"]


@pytest.mark.parametrize(
    "path", ["/v1/usage", "/v1/files", "/v1/batches/x", "/admin/keys", "/admin/requests/x"]
)
def test_with_no_database_a_route_that_needs_one_says_so(server, path):
    response = server.http.get(path)
    assert (response.status_code, response.json()["error"]["code"]) == (501, "database_required")


@pytest.mark.parametrize("tenant", [{"capture": True}, {"limits": {"cost_per_month": 5}}])
def test_with_no_database_a_tenant_that_needs_one_is_refused(replayed, tenant):
    with (
        pytest.raises(ConfigError, match="needs a `database`"),
        router(replayed, **access(a=tenant)),
    ):
        pass
