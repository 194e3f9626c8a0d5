"""One POST through urllib, without its traps."""

import http.client
import io
import ipaddress
import socket
import ssl
import time
import urllib.parse
import urllib.request
from dataclasses import dataclass
from functools import cache, partial
from typing import IO, Any

__all__: list[str] = []

MAX_REPLY_BYTES = 8 * 2**20


class TooLarge(Exception):
    """The reply is over the size cap."""


@dataclass(slots=True)
class Response:
    status: int
    headers: dict[str, str]  # Names in lower case.
    body: str


class DeadlineReader(io.RawIOBase):
    """A socket's timeout restarts with every byte; this holds all reads to one deadline."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self.sock, self.deadline = sock, deadline
        self.file = sock.makefile("rb", buffering=0)

    def makefile(self, mode: str) -> IO[bytes]:
        """HTTPResponse asks no more of a socket than this."""
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        if left < (self.sock.gettimeout() or 0) - 0.1:  # Spares the first read a system call.
            self.sock.settimeout(left)
        return self.file.readinto(buffer)

    def close(self) -> None:
        self.file.close()
        super().close()


def timed_connection(kind: Any, host: str, timeout: float, **options: Any) -> Any:
    """A connection whose timeout covers the whole call."""
    deadline = time.monotonic() + timeout

    def respond(sock: socket.socket, *args: Any, **kwargs: Any) -> http.client.HTTPResponse:
        reader: Any = DeadlineReader(sock, deadline)
        return http.client.HTTPResponse(reader, *args, **kwargs)

    connection = kind(host, timeout=timeout, **options)
    connection.response_class = respond
    return connection


@cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()  # Loading the certificates is slow, so do it once.


class TimedHandler(urllib.request.AbstractHTTPHandler):
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(partial(timed_connection, http.client.HTTPConnection), request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        connect = partial(timed_connection, http.client.HTTPSConnection)
        return self.do_open(connect, request, context=tls_context())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def make_opener(url: str) -> urllib.request.OpenerDirector:
    """An opener with no redirect handler, since a redirect would carry the key elsewhere."""
    parts = urllib.parse.urlsplit(url)
    if parts.scheme == "https":
        tls_context()  # Now, or each worker's first call would build its own.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(TimedHandler())
    if not is_loopback(parts.hostname or ""):
        opener.add_handler(urllib.request.ProxyHandler())
    return opener


def post(
    opener: urllib.request.OpenerDirector,
    url: str,
    headers: dict[str, str],
    body: bytes,
    timeout: float,
) -> Response:
    """The response, whatever its status. Raises OSError, HTTPException or TooLarge."""
    with opener.open(urllib.request.Request(url, body, headers), timeout=timeout) as response:
        data = bytearray()
        while chunk := response.read1(2**16):
            data += chunk
            if len(data) + (response.length or 0) > MAX_REPLY_BYTES:
                raise TooLarge(f"the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MB")
        if response.length:  # read1 ends silently on a body that was cut short.
            raise ConnectionError("the reply was cut short")
        names = {name.lower(): value for name, value in response.headers.items()}
        return Response(response.status, names, data.decode("utf-8-sig", "replace"))
