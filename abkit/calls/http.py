"""One POST through urllib, within its deadline, on a connection that is reused only if clean."""

import http.client
import io
import ipaddress
import os
import re
import socket
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
import weakref
from collections import deque
from contextlib import suppress
from functools import cache, partial
from typing import Any, cast

from abkit.base.errors import InputError
from abkit.calls.model import MAX_REPLY_BYTES, TOO_LARGE, CallError, Response

DROPPED = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError)
IDLE_SECONDS = 2  # Routers and balancers drop a connection that is idle, and tell nobody.
REPLY_ID = re.compile(r'"id": ?"([^"]+)"')
HOST = r"\[[\da-f:]+\]|\w[\w-]{0,62}(?:\.[\w-]{1,63})*\.?"
PROXY = re.compile(rf"(?i)(http://)?([^/]*@)?({HOST})(:\d{{1,5}})?/?")


@cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()  # Loading the certificates is slow, so do it once.


class Inbox(io.BufferedReader):
    """One buffer serves every reply on a connection, so that no byte goes missing unseen."""

    def makefile(self, mode: str) -> "Inbox":
        return self  # HTTPResponse asks no more of a socket than this.

    def close(self) -> None:
        pass


class Wire(io.RawIOBase):
    """A socket's own timeout restarts with every byte, so it is set anew as time runs out."""

    sock: socket.socket

    def __init__(self, deadline: float) -> None:
        self.deadline, self.received, self.looking = deadline, 0, False
        self.idle_since, self.last_body = 0.0, ""
        self.inbox: Any = Inbox(self)

    def open(self, host: str, tls: bool, tunnel: str | None, for_proxy: dict[str, str]) -> None:
        def proxys_reply(sock: socket.socket, **how: Any) -> http.client.HTTPResponse:
            self.sock = sock
            return http.client.HTTPResponse(self.inbox, **how)

        secure = partial(http.client.HTTPSConnection, context=tls_context()) if tls else None
        connection: Any = (secure or http.client.HTTPConnection)(host, timeout=self.time_left())
        if tunnel:
            connection.set_tunnel(tunnel, headers=for_proxy)
        connection.response_class = proxys_reply
        try:
            http.client.HTTPConnection.connect(connection)  # The handshake gets what time is left.
            self.sock = connection.sock
            if tls:
                self.sock.settimeout(self.time_left())
                name = connection._tunnel_host or connection.host
                self.sock = tls_context().wrap_socket(self.sock, server_hostname=name)
        except BaseException:
            connection.close()
            raise
        self.received, self.inbox = 0, Inbox(self)  # Whatever a proxy said is behind us.
        self.allow(0)  # As after a look: most requests go out at once, with no need to wait.

    def time_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return left

    def allow(self, seconds: float) -> None:
        allowed = self.sock.gettimeout() or 0
        if abs(seconds - allowed) > min(0.1, seconds / 10):  # Else spare the system call.
            self.sock.settimeout(seconds)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.allow(0 if self.looking else self.time_left())
        if self.received and hasattr(socket, "TCP_QUICKACK"):
            # A server that writes in parts holds the next until we acknowledge, 40 ms later.
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        self.received += (size := self.sock.recv_into(buffer))
        return size

    def waiting(self) -> bytes | None:
        """What can be read at once: None if the line is quiet, and no bytes if it has ended."""
        self.looking = True
        try:
            return bytes(self.inbox.peek(1))
        except (BlockingIOError, ssl.SSLWantReadError):
            return None
        except OSError:
            return b""
        finally:
            self.looking = False

    def send(self, data: bytes) -> bool:
        """Whether it all went out. A server may refuse a large request before it has read it."""
        left = memoryview(data)
        with suppress(*DROPPED):
            while left:
                try:
                    left = left[self.sock.send(left) :]
                except (TimeoutError, BlockingIOError, ssl.SSLWantWriteError, ssl.SSLWantReadError):
                    if (early := self.waiting()) is not None and early[9:10] != b"1":
                        break
                if left:
                    self.allow(min(0.2, self.time_left()))
        return not left

    def close(self) -> None:
        if hasattr(self, "sock"):
            self.sock.close()
        super().close()


def final_response(inbox: Any) -> tuple[http.client.HTTPResponse, bytes]:
    """The head and the body, past any interim reply such as 103."""
    while True:
        with http.client.HTTPResponse(inbox, method="POST") as response:
            response.begin()
            if response.status < 200:
                continue
            data = bytearray()
            while response.length != 0 and (chunk := response.read1(2**16)):
                data += chunk
                if len(data) + (response.length or 0) > MAX_REPLY_BYTES:
                    raise CallError("rejected", TOO_LARGE, "set --max-tokens")
            if response.length:  # read1 ends silently on a body that was cut short.
                raise ConnectionError("the reply was cut short")
            return response, bytes(data)


def close_all(idle: deque[Wire]) -> None:
    with suppress(IndexError):  # Other threads may be taking from it.
        while True:
            idle.pop().close()


class KeepAliveHandler(urllib.request.BaseHandler):
    """Opens requests for one URL, each to a Response. In any doubt, it closes the connection."""

    def __init__(self) -> None:
        self.idle: deque[Wire] = deque()
        self.process = os.getpid()
        self.trusted = True  # Until the server sends bytes that nobody asked for.
        self.ids: set[str] = set()  # Enough to know whether its replies have ids of their own.
        weakref.finalize(self, close_all, self.idle)

    def clean_line(self) -> Wire | None:
        if self.process != os.getpid():  # A fork must not share its parent's.
            close_all(self.idle)
            self.process = os.getpid()
        with suppress(IndexError):
            while True:
                wire = self.idle.pop()
                if time.monotonic() - wire.idle_since < IDLE_SECONDS:
                    wire.received = 0
                    if (stray := wire.waiting()) is None and self.trusted:
                        return wire
                    self.trusted &= not stray
                wire.close()
        return None

    def http_open(self, request: urllib.request.Request) -> Response:
        deadline = (started := time.monotonic()) + vars(request)["timeout"]
        tunnel, body = vars(request)["_tunnel_host"], cast(bytes, request.data)
        host = urllib.parse.urlsplit(request.full_url).netloc
        headers = {"Host": host, "Accept-Encoding": "identity", "Content-Length": str(len(body))}
        headers |= {name.title(): value for name, value in request.headers.items()}
        # The proxy's password stays outside a tunnel.
        for_proxy = {k: headers.pop(k) for k in ["Proxy-Authorization"] if tunnel and k in headers}
        # Head and body go in one piece, which wakes the server once. The head has been checked.
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        data = f"POST {request.selector} HTTP/1.1\r\n{lines}\r\n".encode() + body
        if wire := self.clean_line():
            wire.deadline = deadline
            try:
                return self.exchange(wire, data, started)
            except DROPPED:  # If the server closed it just as we wrote: once more, on a new one.
                if wire.received:
                    raise
        try:
            wire = Wire(deadline)
            wire.open(request.host, request.type == "https", tunnel, for_proxy)
        except OSError as error:
            raise urllib.error.URLError(error) from None
        return self.exchange(wire, data, started)

    https_open = http_open

    def exchange(self, wire: Wire, data: bytes, started: float) -> Response:
        try:
            all_sent = wire.send(data)
            head, content = final_response(wire.inbox)
            body = content.decode("utf-8", "replace").removeprefix("\ufeff")
            self.check_is_new(body, wire.last_body)
        except BaseException:
            wire.close()
            close_all(self.idle)  # What ended this one may have ended them.
            raise
        wire.idle_since, wire.last_body = time.monotonic(), body
        if all_sent and self.trusted and not head.will_close:
            self.idle.append(wire)
        else:
            wire.close()
        headers = {name.lower(): value for name, value in head.headers.raw_items()}
        return Response(head.status, headers, body, round(wire.idle_since - started, 4))

    def check_is_new(self, body: str, before: str) -> None:
        """A reply's second copy can come after the next request has gone. Only its id shows it."""
        if not (found := REPLY_ID.search(body)):
            return
        if len(self.ids) < 2:
            self.ids.add(found[1])
        # A short id that has never changed may be a constant.
        if body == before and (len(self.ids) > 1 or len(found[1]) > 24):
            self.trusted = False
            raise ConnectionError("the server sent a reply twice")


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
    name = name if os.environ.get(name) else name.upper()
    if not (form := PROXY.fullmatch(proxy)) or (form[4] and int(form[4][1:]) > 65535):
        rule = f"{name} must look like http://host:port or http://user:password@host:port"
        fix = "correct it, or name the server in no_proxy"
        raise InputError(f"{rule}, since SOCKS and TLS proxies are not spoken; {fix}")
    return name


def make_opener(url: str) -> urllib.request.OpenerDirector:
    """An opener with no redirect handler, since a redirect would carry the key elsewhere."""
    if url.startswith("https"):
        tls_context()  # Now, or each worker's first call would build its own.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(KeepAliveHandler())
    if proxy_variable(url):
        opener.add_handler(urllib.request.ProxyHandler())
    return opener
