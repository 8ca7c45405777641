"""A real PostgreSQL for tests, and the commands with which admins read the database."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count

import psutil
import psycopg
import pytest

from callgate_deployments.local.ports import free_ports
from tests.support.servers import wait_for

needs_postgresql = pytest.mark.skipif(
    not shutil.which("initdb"), reason="PostgreSQL's initdb is not on the PATH"
)
# PostgreSQL refuses to run as root. In this namespace it is nobody, with root's files.
_NOT_AS_ROOT = ["unshare", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []


class Postgresql:
    def __init__(self, folder, password):
        self._folder = folder
        self._password = password
        self._numbers = count()
        [self.port] = free_ports(1)
        with tempfile.NamedTemporaryFile("w") as file:
            print(password, file=file, flush=True)
            options = ["--username=callgate", "--auth=scram-sha-256", f"--pwfile={file.name}"]
            command = [*_NOT_AS_ROOT, "initdb", "--no-sync", "--encoding=UTF8", *options, folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def url(self, name="postgres"):
        return f"postgresql://callgate:{self._password}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """Return the URL of an empty database."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        # Its time zone is not UTC, so that code which relies on that fails.
        settings = [f"--port={self.port}", "--listen_addresses=127.0.0.1", "--timezone=Asia/Tokyo"]
        command = [*_NOT_AS_ROOT, "postgres", "-D", self._folder, "-k", "", *settings]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_for(self._answers)

    def stop(self):
        """End it at once, as a crash would."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    @contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """It keeps its connections, and answers on none."""
        parent = psutil.Process(self.process.pid)
        parent.suspend()
        processes = [parent, *parent.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def _answers(self):
        assert self.process.poll() is None
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True


@contextmanager
def postgresql(password="secret"):
    with tempfile.TemporaryDirectory() as folder:
        server = Postgresql(folder, password)
        server.start()
        try:
            yield server
        finally:
            server.stop()


def usage(server, **query):
    """The rows of `/admin/usage`."""
    response = server.http.get("/admin/usage", params=query, headers={"x-api-key": "admin"})
    assert response.status_code == 200, response.text
    return response.json()["data"]


def total(server, figure="requests", **query):
    """One figure for all requests, or None while the database is down."""
    response = server.http.get("/admin/usage", params=query, headers={"x-api-key": "admin"})
    return sum(row[figure] for row in response.json()["data"]) if response.is_success else None


def inspect(server, id):
    return server.http.get(f"/admin/requests/{id}", headers={"x-api-key": "admin"}).json()
