"""A real HTTP server on loopback, and a way to run the kit's commands against it."""

import contextlib
import csv
import importlib
import io
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
NOW = {"Retry-After-Ms": "1"}  # A hint that lets a test retry without waiting.
PROMPTS = ("old {q}", "new {q}")

needs_shared = unittest.skipUnless(SHARED.is_dir(), "needs the public data beside the checkout")
needs_posix = unittest.skipUnless(os.name == "posix", "needs a POSIX shell, signals or files")


def chat(text, finish="stop", **extra):
    return {
        "model": "m",
        "choices": [{"message": {"content": text}, "finish_reason": finish}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12},
    } | extra


def error(status, message, headers=NOW, **fields):
    return status, {"error": {"message": message, **fields}}, headers


def certified():
    """A server's TLS context for loopback. Its certificate is cert.pem, in the current folder."""
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(f"{make} {names}".split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    return tls


@dataclass
class Request:
    path: str
    headers: object
    body: dict
    time: float

    @property
    def prompt(self):
        turns = self.body.get("messages") or self.body["input"]
        return turns if isinstance(turns, str) else turns[-1]["content"]

    @property
    def variant(self):
        return self.prompt.split()[0]

    @property
    def number(self):
        return int(re.search(r"\d+", self.prompt)[0])


def new_is_better(request):
    """old passes the even cases; new passes all but case 0."""
    passes = request.number % 2 == 0 if request.variant == "old" else request.number != 0
    return "yes" if passes else "no"


def calling(*calls, finish="tool_calls"):
    """A chat reply that calls tools. Each call is a name and its arguments."""
    made = [{"id": "", "function": {"name": name, "arguments": given}} for name, given in calls]
    return {
        "choices": [{"message": {"content": None, "tool_calls": made}, "finish_reason": finish}]
    }


class Handler(BaseHTTPRequestHandler):
    def setup(self):
        super().setup()
        self.protocol_version = self.server.protocol
        with self.server.lock:
            self.server.connections += 1

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        if not raw.endswith(b"}"):  # The client was killed while it wrote.
            return
        request = Request(self.path, self.headers, json.loads(raw), time.monotonic())
        with self.server.lock:
            self.server.requests.append(request)
            request.index = len(self.server.requests)
        answer = self.server.respond(request)
        if callable(answer):  # It writes the raw bytes itself.
            self.close_connection = True
            return answer(self.wfile)
        answer = chat(answer) if isinstance(answer, str) else answer
        status, body, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
        self.close_connection |= self.server.hangs_up

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    """`respond` returns text, a JSON body, (status, body, headers), or a writer of raw bytes."""

    request_queue_size = 128
    protocol, connections = "HTTP/1.0", 0  # With HTTP/1.1 it keeps connections open,
    hangs_up = False  # or says that it will and does not.

    def __init__(self, respond, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.requests, self.lock = respond, [], threading.Lock()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)

    def stop(self):
        self.shutdown()
        self.server_close()


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def comparison(self):
        return self.json["comparisons"][0]

    @property
    def prose(self):
        return " ".join(self.out.split())


class KitTest(unittest.TestCase):
    """Each test has its own folder and server, and no endpoint in its environment."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(contextlib.chdir(self.folder))
        outside = re.compile(r"(LLM|MC|OPENAI)_|NO_COLOR|.*_PROXY$", re.IGNORECASE)
        kept = {name: value for name, value in os.environ.items() if not outside.match(name)}
        self.enterContext(mock.patch.dict(os.environ, kept, clear=True))
        self.server = self.serve(new_is_better)

    def serve(self, respond, tls=None):
        server = Server(respond, tls)
        self.addCleanup(server.stop)
        return server

    @property
    def requests(self):
        return self.server.requests

    @property
    def endpoint(self):
        return "--base-url", self.server.url, "--model", "m"

    def write(self, name, content):
        data = content.encode() if isinstance(content, str) else content
        (self.folder / name).write_bytes(data)
        return name

    def table(self, rows, name="cases.csv"):
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        return self.write(name, text.getvalue())

    def cases(self, n=40):
        rows = [[f"k{i}", f"case {i}", "yes", "even" if i % 2 == 0 else "odd"] for i in range(n)]
        return self.table([["id", "q", "expected", "kind"], *rows])

    def cli(self, script, *args):
        """The script's own `main`, in this process. `spawn` is for what needs another."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                status = importlib.import_module(script).main(list(map(str, args)))
            except SystemExit as stop:  # As after --help.
                status = stop.code
        return Ran(status, out.getvalue(), err.getvalue())

    def harness(self, *flags, n=40, cases=None, prompts=PROMPTS, form="json"):
        arguments = (cases or self.cases(n), *prompts, *self.endpoint, "--format", form, *flags)
        return self.cli("paired_harness", "run", *arguments)

    def report(self, *args, form="json"):
        return self.cli("paired_harness", "report", *args, "--format", form)

    def rows(self, rows, name="cases.jsonl"):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def spawn(self, script, *args, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [sys.executable, str(ROOT / f"{script}.py"), *map(str, args)]
        process = self.enterContext(subprocess.Popen(command, **options))
        self.addCleanup(process.kill)
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=60)
        return Ran(process.returncode, out.decode(errors="replace"), (err or b"").decode())

    def wait_for(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            self.assertLess(time.monotonic(), deadline, "gave up waiting")
            time.sleep(0.002)

    def records(self, path, kind=None):
        records = map(json.loads, Path(path).read_text().splitlines())
        return [record for record in records if kind in (None, record["type"])]

    def assert_refused(self, ran, *words):
        """Bad input: one line that names the trouble, exit 2, and no call."""
        self.assertEqual((ran.status, ran.out, self.requests), (2, "", []), ran.err)
        self.assertEqual(len(ran.err.splitlines()), 1, ran.err)
        for word in words:
            self.assertIn(word, ran.err)
