"""One POST through urllib, on a connection that is reused only when it is known to be clean."""

import ipaddress
import os
import re
import time
import urllib.error
import urllib.parse
import urllib.request
import weakref
from collections import deque
from contextlib import suppress

from abkit.base.errors import InputError
from abkit.calls.reply import Response
from abkit.calls.wire import DROPPED, Inbox, Wire, final_response, tls_context

IDLE_SECONDS = 2  # Routers and balancers drop a connection that is idle, and tell nobody.
REPLY_ID = re.compile(r'"id": ?"([^"]+)"')
PROXY = re.compile(r"(?i)(http://)?([^/]*@)?(\[[\da-f:]+\]|\w[\w.-]*)(:\d{1,5})?/?")

Line = tuple[Wire, Inbox]


def close_all(idle: deque[Line]) -> None:
    with suppress(IndexError):  # Other threads may be taking from it.
        while True:
            idle.pop()[0].close()


class KeepAliveHandler(urllib.request.BaseHandler):
    """Opens requests for one URL, each to a Response. In any doubt, it closes the connection."""

    def __init__(self) -> None:
        self.idle: deque[Line] = deque()
        self.process = os.getpid()
        self.trusted = True  # Until the server sends bytes that nobody asked for.
        self.ids: set[str] = set()  # Enough to know whether its replies have ids of their own.
        weakref.finalize(self, close_all, self.idle)

    def clean_line(self) -> Line | None:
        if self.process != os.getpid():  # A fork must not share its parent's.
            close_all(self.idle)
            self.process = os.getpid()
        with suppress(IndexError):
            while True:
                wire, inbox = self.idle.pop()
                if time.monotonic() - wire.idle_since < IDLE_SECONDS:
                    wire.received = 0
                    if (stray := wire.waiting(inbox)) is None and self.trusted:
                        return wire, inbox
                    self.trusted &= not stray
                wire.close()
        return None

    def http_open(self, request: urllib.request.Request) -> Response:
        deadline = time.monotonic() + vars(request)["timeout"]
        tunnel = vars(request)["_tunnel_host"]
        headers = {name.title(): value for name, value in request.headers.items()}
        # The proxy's password stays outside a tunnel.
        for_proxy = {k: headers.pop(k) for k in ["Proxy-Authorization"] if tunnel and k in headers}
        data = message(request, headers)
        if line := self.clean_line():
            line[0].deadline = deadline
            try:
                return self.exchange(*line, data)
            except DROPPED:  # If the server closed it just as we wrote: once more, on a new one.
                if line[0].received:
                    raise
        try:
            wire = Wire(deadline)
            inbox = wire.open(request.host, request.type == "https", tunnel, for_proxy)
        except OSError as error:
            raise urllib.error.URLError(error) from None
        return self.exchange(wire, inbox, data)

    https_open = http_open

    def exchange(self, wire: Wire, inbox: Inbox, data: bytes) -> Response:
        try:
            all_sent = wire.send(data, inbox)
            head, content = final_response(inbox)
            body = content.decode("utf-8", "replace").removeprefix("\ufeff")
            self.check_is_new(body, wire.last_body)
        except BaseException:
            wire.close()
            close_all(self.idle)  # What ended this one may have ended them.
            raise
        wire.idle_since, wire.last_body = time.monotonic(), body
        if all_sent and self.trusted and not head.will_close:
            self.idle.append((wire, inbox))
        else:
            wire.close()
        return Response(head.status, {k.lower(): v for k, v in head.headers.raw_items()}, body)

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


def message(request: urllib.request.Request, headers: dict[str, str]) -> bytes:
    """Head and body in one piece, which wakes the server once. All of the head has been checked."""
    assert isinstance(request.data, bytes)
    host = urllib.parse.urlsplit(request.full_url).netloc
    fields = {"Host": host, "Accept-Encoding": "identity", "Content-Length": len(request.data)}
    lines = (f"{name}: {value}\r\n" for name, value in (fields | headers).items())
    return f"POST {request.selector} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + request.data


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
        raise InputError(
            f"{name} must look like http://host:port or http://user:password@host:port, since "
            "SOCKS and TLS proxies are not spoken; correct it, or name the server in no_proxy"
        )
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
