"""Read, write and lock the lines of a log, for runs and for live traffic."""

import errno
import io
import json
import os
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import IO

from abkit import VERSION
from abkit.errors import InputError
from abkit.jsondata import Json, amount, as_object, children
from abkit.models.reply import Kind, Reply, tool_calls
from abkit.text import as_text

FORMAT = 1
OPENING = b'{"kit":"prompt-ab"'  # How every log starts.

MOST_KEPT = 2**22  # Bytes of a closed log that stay in memory.

if sys.platform == "win32":
    import msvcrt

    LOCKED_BYTE = 2**31 - 2  # Windows' locks bar readers, so lock a byte far past the data.

    def lock(file: IO[bytes], wait: bool) -> None:
        """Raises OSError if another process has the lock, unless it is to wait."""
        file.seek(LOCKED_BYTE)
        while True:
            try:  # Its own way to wait gives up after ten tries.
                return msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            except OSError as error:
                if not wait or error.errno not in (errno.EACCES, 0):  # Wine gives no number.
                    raise
                time.sleep(0.001)

    def unlock(file: IO[bytes]) -> None:
        file.seek(LOCKED_BYTE)
        msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def lock(file: IO[bytes], wait: bool) -> None:
        """Raises OSError if another process has the lock, unless it is to wait."""
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)

    def unlock(file: IO[bytes]) -> None:
        """Closing a file does not do this, if a forked child has it too."""
        fcntl.flock(file, fcntl.LOCK_UN)


KINDS = list(Kind)


def now() -> str:
    """Return the date and time, as a log keeps them."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def new_header(kind: str, content: Json) -> Json:
    """Return the record with which a run, or a process of a live experiment, starts."""
    stamp = {"kit": "prompt-ab", "type": kind, "format": FORMAT, "version": VERSION, "date": now()}
    return stamp | content


def encode(record: Json) -> bytes:
    """Encode a record as one line of ASCII, so that any text survives."""
    return json.dumps(record, separators=(",", ":"), default=str).encode() + b"\n"


def decode(line: bytes) -> Json | None:
    """Return the record on a line, or None if a crash tore it."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and "type" in record else None


def write_all(file: IO[bytes], data: bytes) -> None:
    """A file with no buffer may take only a part at a time."""
    while data:
        data = data[file.write(data) :]


def reply_record(reply: Reply) -> Json:
    """Return the fields of a reply that are known."""
    record = {name: value for name, value in vars(reply).items() if value is not None}
    if reply.tool_calls:
        record["tool_calls"] = [asdict(call) for call in reply.tool_calls]
    return record


def logged_reply(record: Json, origin: str | None) -> Reply:
    """Read a logged reply. One that was edited out of shape is an error, never a wrong answer."""
    text, kind = record.get("text", ""), record.get("kind", "ok")
    if not isinstance(text, str) or kind not in KINDS:
        return Reply(kind=Kind.ERROR, error="its record in the log is damaged")
    checks = {name: share_in(score) for name, score in as_object(record.get("checks")).items()}
    return Reply(
        text=text,
        kind=Kind(kind),
        error=text_in(record.get("error")),
        latency=amount(record.get("latency")),
        input_tokens=amount(record.get("input_tokens")),
        output_tokens=amount(record.get("output_tokens")),
        cost=amount(record.get("cost")),
        model=text_in(record.get("model")),
        fingerprint=text_in(record.get("fingerprint")),
        tool_calls=tool_calls(children(record.get("tool_calls"))),
        score=share_in(record.get("score")),
        checks=checks or None,
        origin=text_in(record.get("origin")) or origin,
        cached_tokens=amount(record.get("cached_tokens")),
        cache_write_tokens=amount(record.get("cache_write_tokens")),
        wasted=amount(record.get("wasted")),
        input_characters=amount(record.get("input_characters")),
    )


def text_in(value: object) -> str | None:
    return None if value is None else as_text(value)


def share_in(value: object) -> float | None:
    share: float | None = amount(value)
    return share if share is not None and share <= 1 else None


def log_kind(path: str | Path) -> str | None:
    """Return what a file holds: "run", "live", "empty" (not even a whole header), or None: no
    log.
    """
    if not os.path.exists(path):  # First: another process may be creating it just now.
        return "empty"
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        first = file.readline(2**24)
    header = decode(first)
    if header is None or header.get("kit") != "prompt-ab":
        is_torn = not first.endswith(b"\n") and OPENING.startswith(first[: len(OPENING)])
        return "empty" if is_torn else None
    if header.get("format") != FORMAT:
        problem = f"log format {header.get('format')!r:.20}, which this release cannot read"
        raise InputError(f"{path} has {problem}; upgrade prompt-ab")
    return str(header["type"])


def first_header(path: str | Path | None) -> Json | None:
    """Read the first header of a run log. Any other file has none."""
    if not path or log_kind(path) != "run":
        return None
    with open(path, "rb") as file:
        return decode(file.readline())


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
    """Open a run log, and lock it to write. With no path it is a temporary file."""
    if path is None:
        return tempfile.TemporaryFile(buffering=0)
    if not write:
        if not path.is_file() or log_kind(path) not in ("run", "empty"):
            raise InputError(f"{path} is not a run log; name one that a run wrote, as in runs/")
        return open(path, "rb", buffering=0)
    file = open_for_append(path, "run")
    try:
        lock(file, wait=False)
    except OSError:
        file.close()
        fix = "wait for it, or name another --log"
        raise InputError(f"another run is writing to {path}; {fix}") from None
    return file


class LogLines:
    """The lines of a log. With no path they go to a temporary file, which stays open."""

    def __init__(self, path: Path | None, write: bool) -> None:
        self.path = path
        self.whole_path = os.path.abspath(path or "")  # The user's code may change the folder.
        self.writable = write
        self.file = open_run_log(path, write)
        weakref.finalize(self, self.file.close)
        self.end = 0
        self.broken: OSError | None = None
        self.kept: bytes | None = None  # All of a small log, once its file is closed.
        self.guard = threading.RLock()

    def scan(self) -> Iterator[tuple[int, Json | None]]:
        """Yield each line's place and record, or None if it is damaged.

        A torn last line is dropped.
        """
        line = b"\n"
        self.file.seek(0)
        with open(self.file.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                record = decode(line)
                if record is None and not line.endswith(b"\n"):
                    break
                if line.strip():
                    yield self.end, record
                self.end += len(line)
        if self.writable and not line.endswith(b"\n"):
            self.file.truncate(self.end)
            if decode(line):
                self.end += self.file.write(b"\n")

    def append(self, record: Json) -> int:
        """Write a record and return its place. With no buffer, a crash loses no finished call."""
        line = encode(record)
        with self.guard:
            if self.broken:  # The last line may be torn, and would swallow this one.
                raise self.broken
            try:
                self.file.seek(0, os.SEEK_END)
                write_all(self.file, line)
            except OSError as error:
                self.broken = error
                raise
            self.end += len(line)
            return self.end - len(line)

    def read(self, place: int) -> Json:
        """Return the record at this place. One that is damaged has no kind."""
        with self.guard, self.reading() as file:
            file.seek(place)
            data = file.read(4096)
            while b"\n" not in data and (more := file.read(len(data))):
                data += more
        return decode(data.partition(b"\n")[0]) or {"kind": None}

    def reading(self) -> AbstractContextManager[IO[bytes]]:
        if not self.file.closed:
            return nullcontext(self.file)
        if self.kept is not None:
            return io.BytesIO(self.kept)
        if not os.path.isfile(self.whole_path) or os.path.getsize(self.whole_path) < self.end:
            fix = "read the result before you move its log, or give the log to report"
            raise InputError(f"{self.path} has moved, and it holds the replies; {fix}")
        return open(self.whole_path, "rb", buffering=0)

    def close(self) -> None:
        """Let go of the file, so that it can be moved, or another run can have it.

        A small log is still read from memory after that, and a large one from where it was.
        """
        with self.guard:
            if self.path is None or self.file.closed:
                return
            with self.file:
                if self.file.seek(0, os.SEEK_END) <= MOST_KEPT:
                    self.file.seek(0)
                    self.kept = self.file.read()
                if self.writable:
                    self.writable = False
                    unlock(self.file)
