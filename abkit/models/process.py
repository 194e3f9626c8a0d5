"""Running the user's command for one case, and ending all that it started."""

import atexit
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO

from abkit.inputs.variants import Variant
from abkit.jsondata import Json
from abkit.models.reply import MAX_REPLY_BYTES, CallError
from abkit.redact import redact
from abkit.text import one_line

RUNNING: set[subprocess.Popen[bytes]] = set()
STARTING = threading.Lock()  # Held for good at exit, so that no worker starts one more.


def program_of(variant: Variant) -> str | None:
    """Its whole path: Windows finds npx.cmd for npx only when it is looked up."""
    word = (variant.command or [""])[0]
    if os.path.dirname(word):
        word = os.path.join(variant.folder or "", word)
    return shutil.which(word)


def output_of(variant: Variant, fields: Json, timeout: float, secrets: Collection[str]) -> str:
    """What the command prints when it is given a case as JSON. Raises CallError."""
    command = [program_of(variant) or "", *(variant.command or [])[1:]]
    # Files, not pipes: a child that the program leaves behind could hold a pipe open.
    with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
        given.write(json.dumps(fields, default=str).encode() + b"\n")
        given.seek(0)
        with STARTING:
            process = subprocess.Popen(
                command,
                stdin=given,
                stdout=out,
                stderr=err,
                cwd=variant.folder,
                start_new_session=True,
            )
            RUNNING.add(process)
        wait_for(process, [out, err], timeout)
        result = err if process.returncode else out
        result.seek(0)
        data = result.read()
    if process.returncode:
        said = one_line(redact(data.decode(errors="replace"), secrets))[-200:]
        raise CallError("failed", f"the command exited with {process.returncode}: {said}")
    try:
        return data.replace(b"\0", b"\xff").decode("utf-8-sig")  # UTF-16 would else pass.
    except UnicodeDecodeError:
        raise CallError("failed", "the command's output is not UTF-8", "make it so") from None


def wait_for(process: subprocess.Popen[bytes], outputs: list[IO[bytes]], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    try:
        while process.returncode is None:
            if time.monotonic() > deadline:
                raise CallError("failed", f"no reply in {timeout:g} s", "raise --timeout")
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
            if any(os.fstat(output.fileno()).st_size > MAX_REPLY_BYTES for output in outputs):
                raise CallError("failed", "the command's output is over the limit of 8 MB")
    finally:
        end(process)


def end(process: subprocess.Popen[bytes]) -> None:
    """With all that it started, where the system has process groups."""
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    RUNNING.discard(process)


@atexit.register
def end_all() -> None:
    STARTING.acquire(timeout=5)
    for process in RUNNING.copy():
        end(process)
