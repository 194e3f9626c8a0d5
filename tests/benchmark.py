"""Speed and memory, each beside its baseline. The test command does not run this.

python tests/benchmark.py [overhead tries scale long slow live]
"""

import asyncio
import contextlib
import json
import os
import re
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HARNESS = ROOT / "paired_harness.py"
LABELS = ("red", "green", "blue")

BARE_POOL = """
import json, ssl, sys, urllib.request
from concurrent.futures import ThreadPoolExecutor
tls = [urllib.request.HTTPSHandler(context=ssl.create_default_context())] if "https" in sys.argv[1] else []
opener = urllib.request.build_opener(*tls)
def ask(n):
    body = {"model": "m", "messages": [{"role": "user", "content": f"case {n}"}]}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(sys.argv[1] + "/chat/completions", json.dumps(body).encode(), headers)
    with opener.open(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]
list(ThreadPoolExecutor(16).map(ask, range(1000)))
"""  # noqa: E501
LIVE = """
import sys, time
from ab_live import PromptExperiment
live = PromptExperiment("b", {"a": "{x}", "b": "b {x}"}, model=lambda prompt: "ok", log=sys.argv[1])
started, requests = time.perf_counter(), int(sys.argv[3])
for n in range(requests):
    live.record(live.run("A question from a user", f"{sys.argv[2]}-{n}").request_id, n % 2)
print((time.perf_counter() - started) / requests * 1000)
"""


async def serve():
    """Two servers: the tests' own, on http.server, and a lean one that hides less of our cost.

    The lean one's path says how to answer: /DELAY_MS/REPLY_BYTES/SLOW_MS, the last for one case.
    """
    from tests.support import Server

    def respond(request):
        plain.requests.clear()
        time.sleep(int(request.path.split("/")[2]) / 1000)
        return "yes"

    plain = Server(respond)
    plain.protocol = "HTTP/1.1"

    async def answer(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(EOFError, OSError):
            while b"connection: close" not in await exchange(reader, writer):
                pass

    async def exchange(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        asked = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        delay, size, slow = map(int, head.split(b"/")[1:4])
        if wait := slow if slow and b'"a case 0"' in asked else delay:
            await asyncio.sleep(wait / 1000)
        text = "yes" if size == 3 else ("It\u2019s a long reply. " * size)[:size]
        if not size:  # Prompt a is right on 70% of the cases, and b on 80%.
            name, n = re.search(rb'"(\w) case (\d+)', asked).groups()
            knows = zlib.crc32(name + n) % 10 < (7 if name == b"a" else 8)
            text = LABELS[(int(n) + (not knows)) % 3]
        usage = {"prompt_tokens": 300, "completion_tokens": 300}
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        body = json.dumps({"model": "m", "choices": [choice], "usage": usage}).encode()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        return head

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    urls = [plain.url]
    for scheme, context in (("http", None), ("https", tls)):
        server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=256, ssl=context)
        urls.append(f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    print(*urls, flush=True)
    await server.serve_forever()


def start(*args, **options):
    # Only this benchmark's server is ever called, and compiled modules are cached as usual.
    environment = {"PYTHONPATH": str(ROOT), "PATH": os.environ["PATH"], "SSL_CERT_FILE": "cert.pem"}
    return subprocess.Popen([sys.executable, *map(str, args)], env=environment, **options)


def measure(*args):
    """Seconds and peak megabytes of one Python process."""
    started = time.perf_counter()
    process = start(*args, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, args
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def side_by_side(title, ours, baseline, rounds):
    runs = [(*measure(*ours), *measure(*baseline)) for _ in range(rounds)]
    a, a_mb, b, b_mb = map(statistics.median, zip(*runs, strict=True))
    ratio = statistics.median(run[0] / run[2] for run in runs)  # Drift affects both alike.
    print(f"{title}: {a:.3f} s, {a_mb:.0f} MB; baseline {b:.3f} s, {b_mb:.0f} MB; {ratio:.2f}x")


def run(url, cases, labelled=False):
    with open(name := f"cases-{cases}.csv", "w") as file:
        file.write("q,expected\n")
        file.writelines(f"case {n},{LABELS[n % 3] if labelled else 'yes'}\n" for n in range(cases))
    prompts = ("a {q}", "b {q}")
    return HARNESS, "run", name, *prompts, "--base-url", url, "--model", "m", "--concurrency", 16


def overhead(plain, lean, tls):
    settings = [("http.server", plain, 50, 5), ("lean server", lean, 50, 5), ("TLS", tls, 0, 7)]
    for name, base, delay, rounds in settings:
        url, title = f"{base}/{delay}/3/0", f"1,000 calls of {delay} ms, {name}"
        side_by_side(title, run(url, 500), ("-c", BARE_POOL, url), rounds)


def tries(plain, lean, tls):
    """The same run from a folder whose runs/ has 1,000 logs, and from one with none."""
    command = run(f"{lean}/0/3/0", 100)
    measure(*command, "--log", "one")
    times = []
    for logs in (0, 1000):
        shutil.rmtree("runs", ignore_errors=True)
        os.mkdir("runs")
        for n in range(logs):
            shutil.copy("one", f"runs/{n}.jsonl")
        times.append(statistics.median(measure(*command, "--dry-run")[0] for _ in range(21)))
    shutil.rmtree("runs")
    print(f"1,000 logs in runs/ add {times[1] - times[0]:.3f} s to the start")


def scale(plain, lean, tls):
    for calls in (10_000, 100_000):
        log = f"log-{calls}"
        command = (*run(f"{lean}/0/1000/0", calls // 2), "--log", log)
        steps = {"run": command, "resume": command, "report": (HARNESS, "report", log)}
        steps["report as HTML"] = (*steps["report"], "--format", "html")
        for step, args in steps.items():
            print(
                "{:,} calls of 1 kB, {}: {:.1f} s, {:.0f} MB".format(calls, step, *measure(*args))
            )


def long_replies(plain, lean, tls):
    """Scoring takes time in proportion to a reply's length, and no reply stays in memory."""
    for size in (250_000, 1_000_000):
        seconds, megabytes = measure(*run(f"{lean}/0/{size}/0", 20, True), "--log", f"long-{size}")
        print(f"40 replies of {size:,} characters, run: {seconds:.1f} s, {megabytes:.0f} MB")
        for scorer in ("answer", "contains", "f1"):
            seconds, megabytes = measure(HARNESS, "report", f"long-{size}", "--score", scorer)
            print(f"  report --score {scorer}: {seconds:.1f} s, {megabytes:.0f} MB")


def slow(plain, lean, tls):
    one_slow, none_slow = (run(f"{lean}/50/3/{ms}", 500) for ms in (1500, 0))
    side_by_side("One 1.5 s reply among 50 ms replies, against none", one_slow, none_slow, 3)


def live(plain, lean, tls):
    def write(log, processes, requests):
        piped = {"stdout": subprocess.PIPE}
        workers = [start("-c", LIVE, log, n, requests, **piped) for n in range(processes)]
        return max(float(worker.communicate()[0]) for worker in workers)

    print(f"Live: assign, log and record add {write('alone', 1, 10_000):.2f} ms to a request")
    write("together", 4, 5000)
    with open("together") as lines:
        kept = sum(json.loads(line)["type"] != "live" for line in lines)
    print(f"Live: 4 processes wrote 10,000 records each; the log has {kept:,}")
    write("million", 2, 250_000)
    seconds, megabytes = measure(ROOT / "ab_live.py", "million")
    print(f"Live: report on 1,000,000 records: {seconds:.1f} s, {megabytes:.0f} MB")


def main(names):
    parts = {"overhead": overhead, "tries": tries}
    parts |= {"scale": scale, "long": long_replies, "slow": slow, "live": live}
    make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -keyout key.pem -out cert.pem"
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        subprocess.run(f"{make} {subject}".split(), check=True, capture_output=True)
        with start(ROOT / "tests/benchmark.py", "serve", stdout=subprocess.PIPE) as server:
            try:
                urls = server.stdout.readline().decode().split()
                for name in names or parts:
                    parts[name](*urls)
            finally:
                server.terminate()


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        asyncio.run(serve())
    else:
        main(sys.argv[1:])
