"""One POST through urllib, without its traps, on a connection that is kept open."""

import http.client
import io
import ipaddress
import os
import socket
import ssl
import time
import urllib.parse
import urllib.request
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

MAX_REPLY_BYTES = 8 * 2**20
DROPPED = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError)
Idle = tuple[http.client.HTTPConnection, float]  # And since when.


class TooLarge(Exception):
    """The reply is over the size cap."""


@dataclass(frozen=True, slots=True)
class Response:
    """A whole response, whatever its status."""

    status: int
    headers: dict[str, str]  # Names in lower case.
    body: str


class DeadlineReader(io.RawIOBase):
    """A socket's timeout restarts with every byte; this holds all reads to one deadline."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self.sock, self.deadline, self.received = sock, deadline, 0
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
        if self.received and hasattr(socket, "TCP_QUICKACK"):
            # A server that writes in parts holds the next until we acknowledge, 40 ms later.
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        self.received += (size := self.file.readinto(buffer) or 0)
        return size

    def close(self) -> None:
        self.file.close()
        super().close()


@cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()  # Loading the certificates is slow, so do it once.


def is_quiet(sock: socket.socket, timeout: float) -> bool:
    """An idle connection with anything to read has been closed by the server."""
    try:
        sock.settimeout(0)
        sock.recv(1)
    except OSError as error:
        sock.settimeout(timeout)
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False


def close_all(pools: Iterable[Iterable[Idle]]) -> None:
    for pool in pools:
        for connection, _ in pool:
            connection.close()


class KeepAliveHandler(urllib.request.BaseHandler):
    """Opens a request to a Response, and keeps the connection for the next."""

    def __init__(self) -> None:
        self.idle: defaultdict[Any, deque[Idle]] = defaultdict(deque)
        weakref.finalize(self, close_all, self.idle.values())

    def http_open(self, request: urllib.request.Request) -> Response:
        timeout, tunnel = vars(request)["timeout"], vars(request)["_tunnel_host"]
        deadline = time.monotonic() + timeout
        idle = self.idle[os.getpid(), request.type, request.host, tunnel]  # Not across a fork.
        try:
            connection, since = idle.pop()
        except IndexError:
            connection, since = new_connection(request, tunnel), 0.0
        # Looking costs three system calls, and a connection in steady use does not need it.
        lingered = time.monotonic() - since > 0.05
        if connection.sock and lingered and not is_quiet(connection.sock, timeout):
            connection.close()  # It opens again by itself.
        try:
            response = exchange(connection, request, deadline)
        except BaseException:
            connection.close()
            raise
        idle.append((connection, time.monotonic()))
        return response

    https_open = http_open


def new_connection(
    request: urllib.request.Request, tunnel: str | None
) -> http.client.HTTPConnection:
    if request.type != "https":
        return http.client.HTTPConnection(request.host)
    connection = http.client.HTTPSConnection(request.host, context=tls_context())
    if tunnel:
        for_proxy = {k: v for k, v in request.headers.items() if k == "Proxy-authorization"}
        connection.set_tunnel(tunnel, headers=for_proxy)
    return connection


def send_whole(connection: Any, request: urllib.request.Request, headers: dict[str, str]) -> None:
    """http.client writes the head and the body apart, which wakes the server twice."""
    parts: list[bytes] = []
    connection.send = parts.append
    try:
        connection.request("POST", request.selector, request.data, headers)
    finally:
        del connection.send
    if connection.sock.gettimeout() != request.timeout:  # The last reply's deadline shortened it.
        connection.sock.settimeout(request.timeout)
    connection.send(b"".join(parts))


def exchange(connection: Any, request: urllib.request.Request, deadline: float) -> Response:
    readers: list[Any] = []

    def respond(sock: socket.socket, *args: Any, **kwargs: Any) -> http.client.HTTPResponse:
        readers.append(DeadlineReader(sock, deadline))
        return http.client.HTTPResponse(readers[-1], *args, **kwargs)

    connection.response_class, connection.timeout = respond, request.timeout
    hidden = connection._tunnel_host and "Proxy-authorization"  # It is for the proxy alone.
    headers = {name.title(): value for name, value in request.headers.items() if name != hidden}
    if not (reused := connection.sock is not None):
        try:
            connection.connect()
        except OSError as error:
            raise urllib.error.URLError(error) from None
    try:
        send_whole(connection, request, headers)
        response = connection.getresponse()
    except DROPPED:
        if not reused or any(reader.received for reader in readers):
            raise
        connection.close()  # The server closed it just as we wrote. Once more, on a new one.
        return exchange(connection, request, deadline)
    with response:
        data = bytearray()
        while response.length != 0 and (chunk := response.read1(2**16)):
            data += chunk
            if len(data) + (response.length or 0) > MAX_REPLY_BYTES:
                raise TooLarge(f"the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MB")
        if response.length:  # read1 ends silently on a body that was cut short.
            raise ConnectionError("the reply was cut short")
    names = {name.lower(): value for name, value in response.headers.raw_items()}
    return Response(response.status, names, data.decode("utf-8", "replace").removeprefix("\ufeff"))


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
    opener.add_handler(KeepAliveHandler())
    opener.add_handler(urllib.request.UnknownHandler())  # Names a proxy that it cannot speak to.
    if not is_loopback(parts.hostname or ""):
        opener.add_handler(urllib.request.ProxyHandler())
    return opener
