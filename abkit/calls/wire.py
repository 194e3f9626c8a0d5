"""One connection to a server: every step of a call on it keeps to that call's deadline."""

import http.client
import io
import socket
import ssl
import time
from contextlib import suppress
from functools import cache, partial
from typing import Any

from abkit.calls.reply import MAX_REPLY_BYTES

DROPPED = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError)


class TooLarge(Exception):
    """The reply is over the size cap."""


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

    def open(self, host: str, tls: bool, tunnel: str | None, for_proxy: dict[str, str]) -> Inbox:
        def proxys_reply(sock: socket.socket, **how: Any) -> http.client.HTTPResponse:
            self.sock = sock
            return http.client.HTTPResponse(inbox, **how)

        inbox: Any = Inbox(self)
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
        self.received = 0
        self.allow(0)  # As after a look: most requests go out at once, with no need to wait.
        return Inbox(self)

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

    def waiting(self, inbox: Inbox) -> bytes | None:
        """What can be read at once: None if the line is quiet, and no bytes if it has ended."""
        self.looking = True
        try:
            return inbox.peek(1)
        except (BlockingIOError, ssl.SSLWantReadError):
            return None
        except OSError:
            return b""
        finally:
            self.looking = False

    def send(self, data: bytes, inbox: Inbox) -> bool:
        """Whether it all went out. A server may refuse a large request before it has read it."""
        left = memoryview(data)
        with suppress(*DROPPED):
            while left:
                try:
                    left = left[self.sock.send(left) :]
                except (TimeoutError, BlockingIOError, ssl.SSLWantWriteError, ssl.SSLWantReadError):
                    if (early := self.waiting(inbox)) is not None and early[9:10] != b"1":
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
                    raise TooLarge(f"the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MB")
            if response.length:  # read1 ends silently on a body that was cut short.
                raise ConnectionError("the reply was cut short")
            return response, bytes(data)
