"""Drives headless Chromium over its debugging pipe, so the tests need nothing installed."""

import base64
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

BROWSER = os.name == "posix" and shutil.which(os.environ.get("CHROMIUM", "chromium"))
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)


class Page:
    sent, unread = 0, b""  # Tabs share one pipe.

    def __init__(self, process):
        self.process, self.session = process, {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Page.enable")

    def receive(self, **wanted):
        while True:
            while b"\0" not in Page.unread:
                Page.unread += (chunk := self.process.stdout.read1())
                assert chunk, "the browser ended"
            line, _, Page.unread = Page.unread.partition(b"\0")
            if wanted.items() <= (message := json.loads(line)).items():
                return message

    def post(self, method, **params):
        Page.sent += 1
        message = {"id": Page.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()

    def send(self, method, **params):
        self.post(method, **params)
        return self.receive(id=Page.sent)["result"]

    def open(self, path, width, scheme="light", height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        look = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", features=look)
        self.post("Page.navigate", url=Path(path).absolute().as_uri())
        self.receive(method="Page.loadEventFired")

    def evaluate(self, script):
        answer = self.send("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def press(self, key):
        text = {"Enter": "\r", "Tab": ""}.get(key, key)
        code = {"Enter": 13, "Tab": 9, " ": 32}.get(key, 0)
        for kind in ("keyDown", "keyUp"):
            self.send(
                "Input.dispatchKeyEvent", type=kind, key=key, text=text, windowsVirtualKeyCode=code
            )

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])


@contextmanager
def browser(profile):
    flags = QUIET.split() + ["--no-sandbox"] * (os.geteuid() == 0)  # Root cannot start without it.
    # Chromium takes commands on descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", BROWSER, *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, f"--user-data-dir={profile}"], **pipes) as process:
        Page.unread = b""
        page = Page(process)
        try:
            yield page
        finally:
            page.session = {}
            page.post("Browser.close")
            process.stdout.read()
