"""Whatever a server does to a connection, no reply lands on another case."""

import contextlib
import json
import os
import random
import select
import shutil
import socket
import socketserver
import ssl
import threading
import time
import unittest
from unittest import mock

from tests.support import KitTest, certified, chat

EARLY_HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
REPEATED, LONG = b"H: v\r\n" * 200, b"H: %s\r\n" % (b"v" * 70_000)


def reply(text, status="200 OK", **more):
    body = json.dumps(chat(text, **more)).encode()
    return b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status.encode(), len(body), body)


class Raw(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def head(self):
        lines = []
        while (line := self.rfile.readline()).strip():
            lines.append(line.decode().strip())
        return lines

    def asked(self):
        """The number in the next request, or None at the end."""
        sizes = [line.split()[1] for line in self.head() if line.startswith("Content-Length")]
        body = sizes and json.loads(self.rfile.read(int(sizes[0])))
        return body and body["messages"][0]["content"].split()[-1] or None

    def handle(self):
        with contextlib.suppress(OSError):
            self.server.talk(self)


class RawTest(KitTest):
    def listen(self, talk):
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Raw)
        server.talk, server.daemon_threads = talk, True
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"127.0.0.1:{server.server_address[1]}"

    def echoed(self, talk, *flags, n=20):
        cases = self.table([["q", "expected"], *([f"n{i}", f"n{i}"] for i in range(n))])
        return self.harness("--base-url", f"http://{self.listen(talk)}/v1", *flags, cases=cases)


class Connections(RawTest):
    def test_no_reply_lands_on_another_case(self):
        for seed in range(5):
            rng, serial = random.Random(seed), iter(range(10**6))

            def talk(peer, rng=rng, serial=serial):
                while text := peer.asked():
                    good = reply(text, id=f"r{next(serial)}")
                    before = rng.choice([b"", b"", EARLY_HINTS, b"HTTP/1.1 102 Wait\r\n\r\n" * 2])
                    after = rng.choices([b"", good, b"\r\n", b"junk", good[:30]], [30, 1, 1, 1, 1])
                    peer.wfile.write(before + good + after[0])
                    if (fate := rng.random()) < 0.05:
                        return
                    if fate < 0.1:
                        peer.connection.shutdown(socket.SHUT_WR)

            variants = self.echoed(talk).json["variants"]
            self.assertEqual([(v["passed"], v["scored"]) for v in variants], [(20, 20)] * 2, seed)

    def test_a_second_copy_with_no_id_reaches_no_other_case(self):
        def talk(peer):
            while text := peer.asked():
                peer.wfile.write(reply(text))
                time.sleep(0.005)
                peer.wfile.write(reply(text))

        ran = self.echoed(talk, "--concurrency", 1)
        self.assertEqual([v["passed"] for v in ran.json["variants"]], [20, 20])

    def test_a_refusal_that_comes_before_the_request_has_gone(self):
        cases = self.table([["q", "expected"], ["x" * 6_000_000, "y"]])
        for linger in (0, 2):

            def talk(peer, linger=linger):
                peer.head()
                peer.wfile.write(reply("", "413 Too Large", error="the limit is 1 MB"))
                time.sleep(linger)

            url = f"http://{self.listen(talk)}/v1"
            ran = self.harness("--base-url", url, "--timeout", 1.5, "--retries", 0, cases=cases)
            self.assertEqual(ran.status, 2)
            self.assertIn("HTTP 413: the limit is 1 MB", ran.err)

    def test_each_way_to_frame_a_reply(self):
        chunked = b"HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\nContent-Length: 1\r\n\r\n"
        forms = [
            chunked + b"1\r\n \r\nHEX;x=y\r\nBODY\r\n0\r\nTrailer: t\r\n\r\n",
            b"HTTP/1.1 200\nCONTENT-LENGTH:SIZE\nFolded: a\n b\n\nBODY",
            b"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: SIZE\r\n\r\nBODY",
            b"HTTP/1.1 200 OK\r\nContent-Length: +SIZE\r\n\r\nBODY",
            b"HTTP/1.1 200 OK\r\nContent-Length: unknown\r\n\r\nBODY",
        ]
        for form in forms:

            def talk(peer, form=form):
                body = json.dumps(chat(peer.asked())).encode()
                sized = form.replace(b"SIZE", b"%d" % len(body)).replace(b"HEX", b"%x" % len(body))
                peer.wfile.write(sized.replace(b"BODY", body))

            variants = self.echoed(talk, "--concurrency", 1, "--retries", 0, n=3).json["variants"]
            self.assertEqual([v["passed"] for v in variants], [3, 3], form)

    def test_what_is_not_http_is_an_error_and_no_wrong_answer(self):
        endless = b"HTTP/1.1 200 OK\r\n" + b"".join(b"H%d: v\r\n" % n for n in range(200))
        padded = (reply("n0").replace(b"\r\n", b"\r\n" + more, 1) for more in (REPEATED, LONG))
        for said in (b"SSH-2.0-x\r\n", b"HTTP/1.1 2000 OK\r\n\r\n", endless, *padded):
            ran = self.echoed(lambda p, s=said: p.asked() and p.wfile.write(s), "--retries", 0, n=2)
            counts = [(v["errors"], v["scored"]) for v in ran.json["variants"]]
            self.assertEqual((ran.status, counts), (3, [(2, 0)] * 2), said)


class Proxies(RawTest):
    """The kit skips a proxy for loopback, so here it is told that the test's server is not."""

    def through(self, scheme, proxy, *flags):
        os.environ[f"{scheme}_proxy"] = proxy
        url = self.server.url.replace("http", scheme)
        with mock.patch("abkit.models.server.is_loopback", return_value=False):
            ran = self.cli(
                "paired_harness",
                "run",
                self.cases(1),
                "{q}",
                "--model",
                "m",
                "--base-url",
                url,
                *flags,
            )
        self.assertNotIn("hunter2", ran.out + ran.err)
        return ran

    def test_one_that_cannot_be_spoken_to_is_refused(self):
        forms = ("socks5://me:hunter2@{}", "https://me:hunter2@{}", "http:/me:hunter2@{}")
        for form in (*forms, "http://me:hunter2@typo..{}"):
            for scheme in ("http", "https"):
                ran = self.through(scheme, form.format(self.listen(None)))
                self.assert_refused(ran, f"{scheme}_proxy must")

    @unittest.skipUnless(shutil.which("openssl"), "needs openssl to make a certificate")
    def test_a_tunnel_carries_a_large_call_and_not_the_password(self):
        self.server = self.serve(lambda request: "yes", certified())
        self.server.protocol, self.server.url = "HTTP/1.1", self.server.url.replace("https", "http")

        def talk(peer):
            peer.head()
            with socket.create_connection(("127.0.0.1", self.server.server_port)) as far:
                peer.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: peer.connection, peer.connection: far}
                while data := (ready := select.select([*other], [], [])[0][0]).recv(2**16):
                    other[ready].sendall(data)

        trusting = ssl.create_default_context(cafile="cert.pem")
        with mock.patch("abkit.models.server.tls_context", return_value=trusting):
            proxy = f"http://me:hunter2@{self.listen(talk)}"
            self.write("big.txt", "{q}" + " x" * 3_000_000)
            ran = self.through("https", proxy, "big.txt", "--concurrency", 1, "--format", "json")
        self.assertEqual([v["mean"] for v in ran.json["variants"]], [1, 1])
        self.assertEqual(
            (self.server.connections, self.requests[0].headers["Proxy-Authorization"]), (2, None)
        )

    def test_a_wrong_password(self):
        heads = []

        def talk(peer):
            heads.append(" ".join(peer.head()))
            peer.wfile.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")

        for scheme in ("http", "https"):
            ran = self.through(scheme, f"http://me:hunter2@{self.listen(talk)}")
            self.assertEqual(ran.status, 2)
            self.assertIn(f"password in {scheme}_proxy", ran.err)
            self.assertIn("Basic bWU6aHVudGVyMg==", heads[-1])

    def test_the_handshake_gets_only_the_time_that_is_left(self):
        def talk(peer):
            peer.head()
            time.sleep(0.3)
            peer.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

        allowed = []
        with mock.patch("ssl.SSLContext.wrap_socket") as wrap:
            wrap.side_effect = lambda sock, **_: (
                allowed.append(sock.gettimeout()) or sock.bind(("127.0.0.1", 0))
            )
            self.through("https", self.listen(talk), "--timeout", 5)
        self.assertLessEqual(allowed[0], 4.7)
