"""One POST through urllib, within its deadline, on a connection that is reused only if clean."""

import http.client
import io
import ipaddress
import os
import re
import selectors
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
NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # Windows has no poll.
IDLE_SECONDS = 2  # Routers and balancers drop a connection that is idle, and tell nobody.
REPLY_ID = re.compile(r'"id": ?"([^"]+)"')
STATUS = re.compile(r"HTTP/1\.(\d)\s+([1-9]\d\d)\s")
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
    """A socket's own timeout restarts with every byte, so this does the waiting, to a deadline."""

    sock: socket.socket

    def __init__(self, deadline: float) -> None:
        self.deadline, self.received, self.looking = deadline, 0, False
        self.idle_since, self.last_body = 0.0, ""
        self.inbox: Any = Inbox(self)

    def open(self, host: str, tls: bool, tunnel: str | None, for_proxy: dict[str, str]) -> None:
        def proxys_reply(sock: socket.socket, **how: Any) -> http.client.HTTPResponse:
            self.sock = sock
            sock.setblocking(False)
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
        self.sock.setblocking(False)

    def time_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return left

    def wait(self, event: int, seconds: float) -> None:
        with Selector() as selector:
            selector.register(self.sock, event)
            selector.select(seconds)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.received and hasattr(socket, "TCP_QUICKACK"):
            # A server that writes in parts holds the next until we acknowledge, 40 ms later.
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        while True:
            is_decrypted = isinstance(self.sock, ssl.SSLSocket) and self.sock.pending()
            if not self.looking and not is_decrypted:
                self.wait(selectors.EVENT_READ, self.time_left())
            with suppress(*() if self.looking else NOT_READY):
                self.received += (size := self.sock.recv_into(buffer))
                return size

    def waiting(self) -> bytes | None:
        """What can be read at once: None if the line is quiet, and no bytes if it has ended."""
        self.looking = True
        try:
            return bytes(self.inbox.peek(1))
        except NOT_READY:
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
                except NOT_READY:
                    if (early := self.waiting()) is not None and early[9:10] != b"1":
                        break
                    self.wait(selectors.EVENT_WRITE, min(0.2, self.time_left()))
        return not left

    def close(self) -> None:
        if hasattr(self, "sock"):
            self.sock.close()
        super().close()


class Incoming(http.client.HTTPResponse):
    """The library reads a head as it would an email, which takes a fifth of a whole call's work."""

    def begin(self) -> None:
        self.status, is_old = 100, False
        while self.status < 200:  # Past any interim reply, such as 103.
            if not (line := self.fp.readline(2**16).decode("latin-1")):
                raise http.client.RemoteDisconnected("the server hung up without a reply")
            if not (opening := STATUS.match(line)):
                raise http.client.BadStatusLine(line)
            self.status, is_old = int(opening[2]), opening[1] == "0"
            self.fields, lines = dict[str, str](), 0
            while (line := self.fp.readline(2**16).decode("latin-1")).strip("\r\n"):
                if (lines := lines + 1) > 100 or len(line) == 2**16:
                    raise http.client.HTTPException("the reply's headers are too many or too long")
                name, _, value = line.partition(":")
                self.fields.setdefault(name.lower(), value.strip())
        size = "0" if self.status in (204, 304) else self.fields.get("content-length", "")
        self.chunked = self.fields.get("transfer-encoding", "").lower() == "chunked"
        self.length = int(size[-99:]) if size.isdecimal() and not self.chunked else None
        wish = self.fields.get("connection", "").lower()
        self.will_close = "close" in wish or (is_old and "keep-alive" not in wish)
        self.chunk_left = None

    def body(self) -> str:
        data = bytearray()
        while self.length != 0 and (chunk := self.read1(2**16)):
            data += chunk
            if len(data) + (self.length or 0) > MAX_REPLY_BYTES:
                raise CallError("rejected", TOO_LARGE, "set --max-tokens")
        if self.length:  # read1 ends silently on a body that was cut short.
            raise ConnectionError("the reply was cut short")
        return data.decode("utf-8", "replace").removeprefix("\ufeff")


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
            with Incoming(wire.inbox, method="POST") as head:
                head.begin()
                body = head.body()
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
        return Response(head.status, head.fields, body, round(wire.idle_since - started, 4))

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
