"""Fetching images by URL, from a server of the test's own on loopback."""

import asyncio
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from callgate_router.config.loading import parse_model
from callgate_router.core.errors import ConfigError, RequestError
from callgate_router.core.request import ImagePart
from callgate_router.models.images import sources


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        port = self.server.server_port
        self.server.hosts.append(self.headers["host"].partition(":")[0])
        redirects = {"/near": "/image", "/far": f"http://localhost:{port}/image", "/loop": "/loop"}
        self.send_response(302 if self.path in redirects else 404 if self.path == "/no" else 200)
        self.send_header("location", redirects.get(self.path, ""))
        self.end_headers()
        with suppress(ConnectionError):
            while self.path == "/endless":
                self.wfile.write(bytes(2**20))
            while self.path == "/slow":
                self.wfile.write(b".")
                time.sleep(0.05)
            self.wfile.write(bytes(20 * 2**20) if self.path == "/large" else b"picture")

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hosts = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fetch(site, *paths, host="127.0.0.1", domains=("127.0.0.1",)):
    parts = [ImagePart(f"http://{host}:{site.server_port}{path}", "here") for path in paths]
    images = asyncio.run(sources.load_images(parts, domains, None, asyncio.to_thread))
    return [image.data for image in images]


def test_an_image_is_fetched_through_a_redirect_within_the_domains(site):
    assert fetch(site, "/image", "/near") == [b"picture"] * 2


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1@localhost"])
def test_a_host_that_is_not_listed_is_never_asked(site, host):
    with pytest.raises(RequestError, match="leads to 'localhost', which is not in"):
        fetch(site, "/image", host=host)
    with pytest.raises(RequestError, match="has no `allowed_media_domains`"):
        fetch(site, "/image", domains=())
    assert site.hosts == []


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        (["/far"], "leads to 'localhost'"),
        (["/loop"], "more than 5 redirects"),
        (["/no"], "the status is 404"),
        (["/endless"], "more than 20971520 bytes"),
        (["/large"] * 4, "bytes in all"),
    ],
)
def test_a_fetch_stays_within_its_limits(site, paths, words):
    with pytest.raises(RequestError, match=words):
        fetch(site, *paths)
    assert set(site.hosts) == {"127.0.0.1"}


def test_a_server_that_trickles_is_given_up(site, monkeypatch):
    monkeypatch.setattr(sources, "FETCH_TIMEOUT_S", 0.3)
    with pytest.raises(RequestError, match="did not arrive within"):
        fetch(site, "/slow")


def test_domains_are_hosts_names():
    def domains(value):
        return parse_model({"model": "a", "allowed_media_domains": value}).allowed_media_domains

    assert domains(" Images.Example.com") == ("images.example.com",)
    for wrong in ("https://example.com", "*.example.com", "example.com:443", ""):
        with pytest.raises(ConfigError, match="is not a host's name"):
            domains([wrong])
