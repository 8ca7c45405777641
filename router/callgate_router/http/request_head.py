"""The rules for a request's head (its request line and headers) on the router's own port."""

import asyncio
import os
import re

HEAD_TIMEOUT_S = 30
MAX_HEAD_BYTES = 2**20
HEAD_TOO_LARGE = f"The headers are larger than {MAX_HEAD_BYTES} bytes."

_UPGRADE_HEADER = re.compile(rb"\r\nupgrade:[^\r]*(?=\r\n)", re.IGNORECASE)
_REQUEST_ID = b"x-request-id"

Header = tuple[bytes, bytes]


class HeadGuard:
    """The limits on the size of each head on one connection, and on how long it takes to arrive.

    A head arrives before its API key can be checked, so no tenant's limits cover it. The timeout
    also applies to the rest of a body whose request has already been refused.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._in_body = False
        self._head_bytes = 0  # Of the head that is arriving now.
        self._timeout: asyncio.TimerHandle | None = None
        self._start_timeout()

    @property
    def is_too_large(self) -> bool:
        return self._head_bytes > MAX_HEAD_BYTES

    def receive(self, data: bytes) -> bytes:
        """Count bytes that came from the client, and return what the HTTP parser should see."""
        if self._in_body:
            return data
        self._head_bytes += len(data)
        return _without_upgrade_header(data)

    def head_ended(self) -> None:
        self._in_body = True
        self._head_bytes = 0
        self.cancel_timeout()

    def request_ended(self) -> None:
        self._in_body = False
        self.cancel_timeout()

    def start_timeout_if_incomplete(self) -> None:
        """Start the timeout if only part of a request has arrived, unless it is running already."""
        is_incomplete = self._in_body or self._head_bytes > 0
        if is_incomplete and not self._timeout:
            self._start_timeout()

    def cancel_timeout(self) -> None:
        if self._timeout:
            self._timeout.cancel()
            self._timeout = None

    def _start_timeout(self) -> None:
        loop = asyncio.get_running_loop()
        self._timeout = loop.call_later(HEAD_TIMEOUT_S, self._transport.close)


def ensure_request_id(headers: list[Header]) -> Header:
    """Return the request's `x-request-id` header, after adding a random one if it has none.

    The response repeats this header, as it does behind Serve's proxy.
    """
    request_id = next((value for name, value in headers if name == _REQUEST_ID), None)
    if not request_id:
        request_id = os.urandom(16).hex().encode()
        headers.append((_REQUEST_ID, request_id))
    return _REQUEST_ID, request_id


def _without_upgrade_header(data: bytes) -> bytes:
    """Remove the `Upgrade` header from data that begins within a head.

    Java's HTTP client offers an upgrade to HTTP/2 with every request, and the parser skips the body
    of a request that has such an offer.
    """
    blank_line = data.find(b"\r\n\r\n")
    headers_end = blank_line + len(b"\r\n") if blank_line >= 0 else len(data)
    upgrade = _UPGRADE_HEADER.search(data, 0, headers_end)
    if not upgrade:
        return data
    return data[: upgrade.start()] + data[upgrade.end() :]
