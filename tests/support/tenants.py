"""Tenants for tests, their usage records, and a real Valkey."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from callgate_deployments.local.ports import free_ports
from callgate_router.config.keys import key_digest
from tests.support.servers import wait_for

needs_valkey = pytest.mark.skipif(
    not shutil.which("valkey-server"), reason="valkey-server is not on the PATH"
)


def access(**tenants):
    """Each tenant's key is its name, and the admin's is "admin"."""
    listed = [{"name": name, "keys": [key_digest(name)]} | keys for name, keys in tenants.items()]
    return {"tenants": listed, "admin_keys": [key_digest("admin")]}


def records(log, count=0):
    """The log's whole lines, once there are `count`. A last one may still be half written."""
    wait_for(lambda: log.read_bytes().count(b"\n") >= count)
    return [json.loads(line) for line in log.read_bytes().split(b"\n")[:-1]]


def usage_record(log, response):
    """The record of a response, which may reach the log after the response has ended."""
    id = response.headers["request-id"]
    [record] = wait_for(lambda: [each for each in records(log) if each["id"] == id])
    return record


class Valkey:
    def __init__(self, password):
        self._password = password
        [self.port] = free_ports(1)
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        command = ["valkey-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(
            [*command, "--requirepass", self._password], stdout=subprocess.DEVNULL
        )
        wait_for(self._listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


@contextmanager
def valkey(password=""):
    store = Valkey(password)
    store.start()
    try:
        yield store
    finally:
        store.kill()
