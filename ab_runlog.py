"""The record of calls: append, read back, reuse. docs/logs.md describes the format."""

import json
import os
import sys
import tempfile
import threading
import time
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ab_cases import Case
from ab_input import InputError, Json, digest
from ab_wire import Reply

__all__ = ["VERSION"]

VERSION = "1.0.0"
FORMAT = 1
OPENING = b'{"kit":"prompt-ab"'  # How every log starts.
ENCODER = json.JSONEncoder(separators=(",", ":"), default=str)  # ASCII, so any text survives.

Span = tuple[int, int]  # The offset and length of one line.

if sys.platform == "win32":
    import msvcrt

    def lock(file: IO[bytes], wait: bool) -> None:
        file.seek(2**31 - 2)  # Windows' locks bar readers, so lock a byte far past the data.
        msvcrt.locking(file.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def lock(file: IO[bytes], wait: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)


@dataclass(slots=True)
class Planned:
    """A case and the keys of its calls: for each variant, one for each repeat."""

    case: Case
    keys: dict[str, list[str]]


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def new_header(kind: str, **content: object) -> Json:
    stamp = {"kit": "prompt-ab", "type": kind, "format": FORMAT, "version": VERSION, "date": now()}
    return stamp | content


def new_log_path(tool: str) -> Path:
    return Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{tool}-{os.urandom(2).hex()}.jsonl")


def encode(record: Json) -> bytes:
    return ENCODER.encode(record).encode() + b"\n"


def decode(line: bytes) -> Json | None:
    """The record on a line, or None if a crash tore it."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and "type" in record else None


def write_all(file: IO[bytes], data: bytes) -> None:
    while data:
        data = data[file.write(data) :]


def reply_record(reply: Reply) -> Json:
    values = ((name, getattr(reply, name)) for name in Reply.__dataclass_fields__)
    return {name: value for name, value in values if value is not None}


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
        raise InputError(
            f"{path} has log format {header.get('format')!r}, which this release cannot read; "
            "upgrade prompt-ab"
        )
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


class RunLog:
    """Replies stay on disk and only their places in memory, so a long run fits a small server."""

    def __init__(self, path: Path | None, write: bool = True) -> None:
        self.path, self.writable = path, write
        self.header: Json = {}
        self.spans: dict[str, Span] = {}  # By key; a later record replaces an earlier one.
        self.failed: Counter[str] = Counter()  # In how many runs, for calls that never worked.
        self.case_spans: list[Span] = []
        self.notes: list[str] = []
        self.damaged = 0
        self.broken: OSError | None = None
        self.guard = threading.Lock()
        self.file = self.open()
        weakref.finalize(self, self.file.close)
        self.end = self.scan()

    def open(self) -> IO[bytes]:
        if self.path is None:
            return tempfile.TemporaryFile(buffering=0)
        if not self.writable:
            return open(self.path, "rb", buffering=0)
        file = open_for_append(self.path, "run")
        try:
            lock(file, wait=False)
        except OSError:
            file.close()
            raise InputError(
                f"another run is writing to {self.path}; wait for it, or name another --log"
            ) from None
        return file

    def release(self) -> None:
        """Let another run have the file. This one can still read it."""
        with self.guard:
            if self.path and self.writable:
                self.writable = False
                self.file.close()
                self.file = self.open()
                weakref.finalize(self, self.file.close)

    def scan(self) -> int:
        """Index the file. A header counts once all its cases follow it, or came before."""
        header: Json = {}
        cases: list[Span] = []
        offset, line = 0, b"\n"
        self.file.seek(0)
        with open(self.file.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                record, span = decode(line), (offset, len(line))
                if record is None and not line.endswith(b"\n"):
                    break
                offset += len(line)
                if record is None:
                    self.damaged += bool(line.strip())
                elif record["type"] == "run":
                    header, cases = record, []
                    if header.get("plan") == self.header.get("plan"):
                        self.header = header
                elif record["type"] == "case":
                    cases.append(span)
                    if len(cases) == header.get("cases"):
                        self.header, self.case_spans = header, cases
                else:
                    self.index(record, span)
        if self.writable and not line.endswith(b"\n"):
            self.file.truncate(offset)  # Drops a torn last line.
            if decode(line):
                offset += self.file.write(b"\n")
        return offset

    def index(self, record: Json, span: Span) -> None:
        if record["type"] == "note":
            self.notes.append(str(record.get("text")))
        elif key := record.get("key"):
            self.spans[key] = span
            if record.get("kind") in ("error", "too_long"):  # A server's context can be raised.
                self.failed[key] += 1
            else:
                del self.failed[key]

    def append(self, record: Json) -> None:
        """One unbuffered write a record: a crash loses only the calls in flight."""
        line = encode(record)
        with self.guard:
            if self.broken:  # The last line may be torn, and would swallow this one.
                raise self.broken
            if not self.writable:
                return
            try:
                if self.path is None:
                    self.file.seek(self.end)
                write_all(self.file, line)
            except OSError as error:
                self.broken = error
                raise
            self.index(record, (self.end, len(line)))
            self.end += len(line)

    def begin(self, header: Json, plan: list[Planned]) -> None:
        """Record what this run means to ask. A resumed run does not list the same cases again."""
        fingerprint = digest([digest(record) for record in case_records(plan)])
        listed = fingerprint == self.header.get("plan")
        self.header = header | {"cases": len(plan), "plan": fingerprint}
        self.append(self.header)
        for record in () if listed else case_records(plan):
            self.append(record)

    def read(self, span: Span) -> Json:
        with self.guard:
            self.file.seek(span[0])
            return decode(self.file.read(span[1])) or {}

    def plan(self) -> list[Planned]:
        """The cases of the latest run in the file, in the order in which it took them."""
        if not self.case_spans:
            raise InputError(f"{self.path} lacks its list of cases; run again with it as --log")
        records = (self.read(span) for span in self.case_spans)
        return [Planned(Case(r["id"], r["fields"]), r["calls"]) for r in records]

    def has_reply(self, key: str) -> bool:
        return key in self.spans and key not in self.failed

    def holds_replies(self) -> bool:
        return len(self.spans) > len(self.failed)

    def record(self, key: str) -> Json | None:
        return self.read(self.spans[key]) if key in self.spans else None

    def reply(self, key: str) -> Reply:
        record = self.record(key) or {"kind": "not_called"}
        return Reply(
            **{name: record[name] for name in Reply.__dataclass_fields__ if name in record}
        )


def case_records(plan: Iterable[Planned]) -> Iterator[Json]:
    for item in plan:
        yield {"type": "case", "id": item.case.id, "fields": item.case.fields, "calls": item.keys}
