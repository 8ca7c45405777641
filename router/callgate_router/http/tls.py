"""The TLS certificate of the router's own port."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from callgate_router.config.router import Tls
from callgate_router.core.errors import ConfigError

logger = logging.getLogger(__name__)


class Certificate:
    """A server's TLS context, which can be reloaded from its files while the server runs.

    A listening socket keeps the context that it started with. So `context` never changes, and it
    switches each handshake over to the context that was loaded last.
    """

    def __init__(self, config: Tls) -> None:
        self._config = config
        paths = (config.certfile, config.keyfile, config.ca_certs)
        self._files = [Path(path) for path in paths if path]
        self._file_contents = self._read_files()
        self._latest_context = self._load_context()
        self.context = self._load_context()
        # OpenSSL calls this in every handshake, even if the client names no host.
        self.context.sni_callback = self._switch_to_latest

    def refresh(self) -> None:
        """Load the files again if they have changed.

        While they cannot be used, as when only one of a pair has been renewed, the old certificate
        stays in use.
        """
        try:
            contents = self._read_files()
            if contents != self._file_contents:
                self._file_contents = contents
                self._latest_context = self._load_context()
        except ConfigError as error:
            logger.warning("The old certificate stays in use: %s", error)

    def _switch_to_latest(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._latest_context

    def _read_files(self) -> list[bytes]:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError as error:
            message = f"router.tls: cannot read {error.filename}: {error.strerror}"
            raise ConfigError(message) from None

    def _load_context(self) -> ssl.SSLContext:
        config = self._config
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.VerifyMode(config.cert_reqs)
        bad_pair = f"{config.certfile} is not a PEM certificate with a matching, unencrypted key"
        with _as_config_error(bad_pair):
            # With no password at all, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(config.certfile, config.keyfile, password="")
        if config.ca_certs:
            with _as_config_error(f"{config.ca_certs} is not a file of PEM certificates"):
                context.load_verify_locations(config.ca_certs)
        if config.ciphers:
            with _as_config_error(f"{config.ciphers!r} names no cipher"):
                context.set_ciphers(config.ciphers)
        return context


@contextmanager
def _as_config_error(problem: str) -> Iterator[None]:
    """Turn an error of OpenSSL into a `ConfigError` that says which setting is wrong."""
    try:
        yield
    except OSError as error:
        raise ConfigError(f"router.tls: {problem}: {error}") from None
