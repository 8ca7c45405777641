"""TLS on the router's own port."""

import shutil
import ssl
from contextlib import suppress

import httpx
import pytest

from callgate_router.config.router import Tls
from callgate_router.core.errors import ConfigError
from callgate_router.http import server as http_server
from callgate_router.http.tls import Certificate
from tests.helm.chart import needs
from tests.support.certificates import self_signed
from tests.support.samples import user
from tests.support.servers import router, text_of, wait_for

needs_openssl = needs("openssl")
STREAMED = {"messages": user("#hello"), "stream": True}


def streamed_text(server, authority, identity=None):
    """Return the text of a reply that is streamed over TLS, or None if the handshake fails."""
    context = ssl.create_default_context(cafile=authority)
    if identity:
        context.load_cert_chain(*identity)
    url = f"https://127.0.0.1:{server.port}/v1/chat/completions"
    with suppress(httpx.TransportError):
        response = httpx.post(url, json=STREAMED, verify=context)
        return text_of(response.text.splitlines())


@needs_openssl
def test_a_reply_streams_over_tls_and_a_renewed_certificate_is_taken_up(
    replayed, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(http_server, "_CERTIFICATE_REFRESH_TICKS", 1)
    certificate, key = self_signed(tmp_path)
    renewed, renewed_key = self_signed(tmp_path, "renewed")
    first = shutil.copy(certificate, tmp_path / "first.crt")
    tls = {"certfile": str(certificate), "keyfile": str(key)}
    with router(replayed, router={"tls": tls}) as server:
        assert streamed_text(server, first) == "Hello there, world. The end."
        assert server.healthy() is None  # Plain HTTP gets no answer.
        shutil.copy(renewed, certificate)
        wait_for(lambda: "The old certificate stays" in caplog.text)
        assert streamed_text(server, first)
        shutil.copy(renewed_key, key)
        wait_for(lambda: streamed_text(server, renewed))


@needs_openssl
def test_a_clients_certificate_can_be_required(replayed, tmp_path):
    certificate, key = self_signed(tmp_path)
    known = self_signed(tmp_path, "known")
    unknown = self_signed(tmp_path, "unknown")
    tls = {
        "certfile": str(certificate),
        "keyfile": str(key),
        "ca_certs": str(known[0]),
        "cert_reqs": 2,
    }
    with router(replayed, router={"tls": tls}) as server:
        assert streamed_text(server, certificate, known)
        assert not streamed_text(server, certificate, unknown)
        assert not streamed_text(server, certificate, identity=None)


@needs_openssl
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"keyfile": "absent"}, "cannot read .*absent: No such file"),
        ({"keyfile": "other.key"}, "not a PEM certificate with a matching"),
        ({"ciphers": "nonsense"}, "'nonsense' names no cipher"),
        ({"ca_certs": "other.key"}, "other.key is not a file of PEM certificates"),
    ],
)
def test_a_mistake_in_the_certificates_is_named(tmp_path, monkeypatch, keys, cause):
    monkeypatch.chdir(tmp_path)
    self_signed(tmp_path)
    self_signed(tmp_path, "other")
    with pytest.raises(ConfigError, match=cause):
        Certificate(Tls(**{"certfile": "server.crt", "keyfile": "server.key"} | keys))
