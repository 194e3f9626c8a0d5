"""A log's lines and lock, for runs and for live traffic. docs/endpoints.md has the format."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from abkit import VERSION
from abkit.errors import InputError
from abkit.jsondata import Json, amount, as_json, children
from abkit.models.model import Reply, tool_calls
from abkit.text import as_text

FORMAT = 1
OPENING = b'{"kit":"prompt-ab"'  # How every log starts.
ENCODER = json.JSONEncoder(separators=(",", ":"), default=str)  # ASCII, so any text survives.
DECODER = json.JSONDecoder()

if sys.platform == "win32":
    import msvcrt

    def lock(file: IO[bytes], mode: int) -> None:
        file.seek(2**31 - 2)  # Windows' locks bar readers, so lock a byte far past the data.
        while True:
            try:  # Its own way to wait gives up after ten tries.
                return msvcrt.locking(file.fileno(), TRY if mode == WAIT else mode, 1)
            except PermissionError:
                if mode != WAIT:
                    raise
                time.sleep(0.001)

    WAIT, TRY, FREE = msvcrt.LK_LOCK, msvcrt.LK_NBLCK, msvcrt.LK_UNLCK
else:
    import fcntl

    lock = fcntl.flock  # Closing a file does not FREE it, if a forked child has it too.
    WAIT, TRY, FREE = fcntl.LOCK_EX, fcntl.LOCK_EX | fcntl.LOCK_NB, fcntl.LOCK_UN


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def new_header(kind: str, **content: object) -> Json:
    stamp = {"kit": "prompt-ab", "type": kind, "format": FORMAT, "version": VERSION, "date": now()}
    return stamp | content


def encode(record: Json) -> bytes:
    return ENCODER.encode(record).encode() + b"\n"


def decode(line: bytes) -> Json | None:
    """The record on a line, or None if a crash tore it."""
    try:
        record, end = DECODER.raw_decode(text := line.decode().strip("\ufeff \t\r\n"))
    except (ValueError, RecursionError):
        return None
    return record if end == len(text) and isinstance(record, dict) and "type" in record else None


def write_all(file: IO[bytes], data: bytes) -> None:
    while data:
        data = data[file.write(data) :]


def reply_record(reply: Reply) -> Json:
    record = {name: v for name in Reply.__annotations__ if (v := getattr(reply, name)) is not None}
    return record | {"tool_calls": as_json(reply.tool_calls)} if reply.tool_calls else record


def share_in(value: Any) -> float | None:
    return value if amount(value) is not None and value <= 1 else None


FIELDS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("error", "model", "fingerprint", "origin"), as_text),
    **dict.fromkeys(("latency", "wasted", "cost"), amount),
    **dict.fromkeys(("input_tokens", "output_tokens", "cached_tokens", "input_characters"), amount),
    "tool_calls": lambda calls: tool_calls(children(calls)),
    "score": share_in,
    "checks": lambda c: {name: share_in(c[name]) for name in c} if isinstance(c, dict) else None,
}


def reply_from(record: Json, origin: str | None) -> Reply:
    """A record that was edited out of shape is an error, never a wrong answer."""
    text, kind = record.get("text", ""), record.get("kind", "ok")
    if not isinstance(text, str) or not isinstance(kind, str):
        return Reply(kind="error", error="its record in the log is damaged")
    known = {k: FIELDS[k](v) for k, v in record.items() if k in FIELDS and v is not None}
    return Reply(text, sys.intern(kind), origin=known.pop("origin", origin), **known)


def log_kind(path: str | Path) -> str | None:
    """What a file holds: "run", "live", "empty" (not even a whole header), or None: no log."""
    if not os.path.exists(path):  # First: another process may be creating it just now.
        return "empty"
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        first = file.readline(2**24)
    header = decode(first)
    if header is None or header.get("kit") != "prompt-ab":
        torn = not first.endswith(b"\n") and OPENING.startswith(first[: len(OPENING)])
        return "empty" if torn else None
    if header.get("format") != FORMAT:
        problem = f"log format {header.get('format')!r:.20}, which this release cannot read"
        raise InputError(f"{path} has {problem}; upgrade prompt-ab")
    return str(header["type"])


def open_for_append(path: Path, kind: str) -> IO[bytes]:
    """Open a log of this kind, new or old. Any other file is left untouched."""
    try:
        if log_kind(path) not in (kind, "empty"):
            raise InputError(f"{path} is not a prompt-ab {kind} log; name a new file for the log")
        path.parent.mkdir(parents=True, exist_ok=True)
        return open(path, "a+b", buffering=0)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; name another log") from None


def open_run_log(path: Path | None, write: bool) -> IO[bytes]:
    if path is None:
        import tempfile

        return tempfile.TemporaryFile(buffering=0)
    if not write:
        if not path.is_file() or log_kind(path) not in ("run", "empty"):
            raise InputError(f"{path} is not a run log; name one that a run wrote, as in runs/")
        return open(path, "rb", buffering=0)
    file = open_for_append(path, "run")
    try:
        lock(file, TRY)
    except OSError:
        file.close()
        fix = "wait for it, or name another --log"
        raise InputError(f"another run is writing to {path}; {fix}") from None
    return file
