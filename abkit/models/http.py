"""One POST through urllib, within its deadline.

Each call has a connection of its own, so no reply can reach another case.
"""

import http.client
import io
import ipaddress
import os
import re
import socket
import ssl
import time
import urllib.parse
import urllib.request
from functools import cache, partial
from typing import Any, cast

from abkit.errors import InputError
from abkit.models.reply import MAX_REPLY_BYTES, TOO_LARGE, CallError, Response

DROPPED = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError)
HOST = r"\[[\da-f:]+\]|\w[\w-]{0,62}(?:\.[\w-]{1,63})*\.?"
PROXY = re.compile(rf"(?i)(?:http://)?(?:[^/]*@)?(?:{HOST})(?::(?P<port>\d{{1,5}}))?/?")
LAST_LOOK = 0.05  # Seconds.


class Deadline:
    """A socket's own timeout restarts with every byte, so it is set afresh before each step."""

    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    def apply_to(self, sock: socket.socket) -> None:
        left = self.end - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        sock.settimeout(left)


class TimedReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, deadline: Deadline) -> None:
        self.sock, self.deadline = sock, deadline
        self.file = sock.makefile("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self.deadline.apply_to(self.sock)
        size = self.file.readinto(buffer)
        self.deadline.apply_to(self.sock)  # After a proxy's reply comes the TLS handshake.
        return size

    def close(self) -> None:
        self.file.close()
        super().close()


class TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *details: Any, deadline: Deadline, **named: Any):
        super().__init__(sock, *details, **named)
        self.fp.close()
        self.fp = io.BufferedReader(TimedReader(sock, deadline))

    def begin(self) -> None:
        """The library reads past "100 Continue", but stops at the other interim replies."""
        super().begin()
        while self.status < 200:
            self.headers = cast(Any, None)
            super().begin()


class Connection(http.client.HTTPConnection):
    def __init__(self, host: str, timeout: float, **options: Any) -> None:
        super().__init__(host, timeout=timeout, **options)
        self.deadline = Deadline(timeout)
        self.response_class = cast(Any, partial(TimedResponse, deadline=self.deadline))

    def send(self, data: Any) -> None:
        """A server may refuse a large request before it has read it. Its reply says why."""
        if self.sock is None:
            self.connect()
        try:
            self.deadline.apply_to(self.sock)
            super().send(data)
        except (TimeoutError, *DROPPED):
            self.deadline.end = max(self.deadline.end, time.monotonic() + LAST_LOOK)


class SecureConnection(Connection, http.client.HTTPSConnection):
    pass


class Handler(urllib.request.AbstractHTTPHandler):
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(cast(Any, Connection), request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(cast(Any, SecureConnection), request, context=tls_context())


@cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()  # Loading the certificates is slow, so do it once.


def make_opener(url: str) -> urllib.request.OpenerDirector:
    """An opener with no redirect handler, since a redirect would carry the key elsewhere."""
    if url.startswith("https"):
        tls_context()  # Now, or each worker's first call would build its own.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(Handler())
    if proxy_variable(url):
        opener.add_handler(urllib.request.ProxyHandler())
    return opener


def post(
    opener: urllib.request.OpenerDirector, request: urllib.request.Request, timeout: float
) -> Response:
    """The whole response, whatever its status. The network's own errors come through."""
    started = time.monotonic()
    body = bytearray()
    with opener.open(request, timeout=timeout) as response:
        while chunk := response.read1(2**16):
            body += chunk
            if len(body) + (response.length or 0) > MAX_REPLY_BYTES:
                raise CallError("rejected", TOO_LARGE, "set --max-tokens")
        if response.length:  # read1 ends in silence on a body that was cut short.
            raise ConnectionError("the reply was cut short")
    headers = {name.lower(): value for name, value in reversed(response.headers.items())}
    if body.startswith(b"\x1f\x8b"):
        headers["content-encoding"] = "gzip"
    text = body.decode("utf-8-sig", "replace")
    return Response(response.status, headers, text, round(time.monotonic() - started, 4))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def proxy_variable(url: str) -> str | None:
    """The variable that names this URL's proxy. Never show its value: it may hold a password."""
    parts = urllib.parse.urlsplit(url)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or is_loopback(parts.hostname or "") or urllib.request.proxy_bypass(parts.netloc):
        return None
    name = f"{parts.scheme}_proxy"
    if not os.environ.get(name):
        name = name.upper()
    form = PROXY.fullmatch(proxy)
    if not form or int(form["port"] or 0) > 65535:
        rule = f"{name} must look like http://host:port or http://user:password@host:port"
        fix = "correct it, or name the server in no_proxy"
        raise InputError(f"{rule}, since SOCKS and TLS proxies are not spoken; {fix}")
    return name
