"""The log of a run: append a record, and find it again."""

import io
import math
import os
import threading
import weakref
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import IO

from abkit.errors import InputError
from abkit.inputs.experiment import Marking, RunSpec, header_of, identity_of, spec_from
from abkit.jsondata import Json, Record, as_json, from_json
from abkit.models.model import NOT_CALLED, Reply
from abkit.running import logfile

MOST_KEPT = 2**22  # Bytes of a closed log that stay in memory.
MOST_UNREAD, SHORT_LINE = 10_000, 500  # So many short replies wait in memory to be scored.


class Sample(Record):
    """A number of pairs to rate, fixed before anyone has looked. The salt shuffles their sides."""

    plan: str
    size: int
    salt: str
    differing: bool = False  # It is drawn from the pairs that differ, and not from all.


class RunLog:
    """Replies stay on disk and only their places in memory, so a long run fits a small server.

    With no path it is a temporary file.
    """

    def __init__(self, path: Path | None, write: bool = True, header_only: bool = False) -> None:
        self.path, self.writable = path, write
        self.origin: str | None = None  # Of the replies that this process is making.
        self.lenders: list[RunLog] = []  # Logs that are only read.
        self.ratings: dict[frozenset[str], str | None] = {}  # A pair of keys to the better one.
        self.samples: list[Sample] = []
        self.notes: list[str] = []
        self.damaged = 0
        self.places: dict[str, int] = {}  # Offsets by key; a later record replaces an earlier one.
        self.unread: dict[str, Reply] = {}  # Replies that need not be read from the file.
        self.failed: Counter[str] = Counter()  # In how many runs, for calls that never worked.
        self.headers: list[Json] = []
        self.runs: dict[tuple[str, str], Json] = {}  # Each run's last header, if its cases are in.
        self.latest: Json = {}  # The last of those.
        self.cases: dict[str, array[int]] = {}  # The places of each plan's cases.
        self.judgings: list[Marking] = []
        self.stops: dict[tuple[str, str], int] = {}  # A plan and a variant, to the cases it ran.
        self.starts = [0]  # Where each run's records start,
        self.origins: list[str | None] = [None]  # and its date and mark.
        self.listing = array("Q")  # Those of the last header, so far.
        self.broken: OSError | None = None
        self.guard = threading.Lock()
        self.file = logfile.open_run_log(path, write)
        weakref.finalize(self, self.file.close)
        self.found_end = math.inf  # What lies beyond it, this process has written.
        self.end = self.found_end = self.scan(1 if header_only else None)
        self.kept: bytes | None = None  # All of a small log, once its file is closed.
        self.whole_path = os.path.abspath(path or "")  # The user's code may change the folder.
        if path and not write:
            self.close()

    def scan(self, most: int | None) -> int:
        offset, line = 0, b"\n"
        self.file.seek(0)
        with open(self.file.fileno(), "rb", closefd=False) as lines:
            for line in islice(lines, most):
                if (record := logfile.decode(line)) is None and not line.endswith(b"\n"):
                    break
                try:
                    self.index(record or {}, offset, len(line))
                except (KeyError, ValueError):
                    self.damaged += bool(line.strip())
                offset += len(line)
        if self.writable and not line.endswith(b"\n"):
            self.file.truncate(offset)  # Drops a torn last line.
            if logfile.decode(line):
                offset += self.file.write(b"\n")
        return offset

    def index(self, record: Json, place: int, size: int) -> None:
        kind, key = record["type"], record.get("key")
        if isinstance(key, str):
            self.places[key] = place
            self.unread.pop(key, None)
            if size < SHORT_LINE and len(self.unread) < MOST_UNREAD:
                self.unread[key] = logfile.reply_from(record, self.origin_at(place))
            if record.get("kind") in ("error", "too_long"):  # A server's context can be raised.
                self.failed[key] += 1
            else:
                self.failed.pop(key, None)
        elif kind == "case":
            self.listing.append(place)
            if self.headers and len(self.listing) == (header := self.headers[-1]).get("cases"):
                self.cases[str(header.get("plan"))] = self.listing
                self.latest = self.runs[identity_of(header)] = header
        elif kind == "run":
            self.starts.append(place)
            self.headers.append(record)
            self.origins.append(f"{record.get('date')} {record.get('id', '')}".strip())
            self.listing = array("Q")
            if self.latest and record["plan"] == self.latest.get("plan"):
                self.latest = self.runs[identity_of(record)] = record
        elif kind == "note":
            self.notes.append(str(record["text"]))
        elif kind == "stop":
            after = from_json(int, record["after"])
            self.stops[str(record["plan"]), str(record["variant"])] = after
        elif kind == "judging":
            self.judgings.append(from_json(Marking, record))
        elif kind == "sample":
            self.samples.append(from_json(Sample, record))
        elif kind == "rating":
            pair = frozenset(from_json(tuple[str, str], record["pair"]))
            self.ratings.setdefault(pair, from_json(str | None, record["better"]))
        else:
            raise ValueError("not a record of a run")

    def append(self, *records: Json) -> None:
        """Unbuffered, so that a crash loses only the calls in flight."""
        lines = list(map(logfile.encode, records))
        with self.guard:
            if self.broken:  # The last line may be torn, and would swallow this one.
                raise self.broken
            if not self.writable:
                return
            try:
                if self.path is None:
                    self.file.seek(self.end)
                logfile.write_all(self.file, b"".join(lines))
            except OSError as error:
                self.broken = error
                raise
            for record, line in zip(records, lines, strict=True):
                self.index(record, self.end, len(line))
                self.end += len(line)

    def begin(self, spec: RunSpec) -> None:
        """Record what this run means to ask. A resumed run does not list the same cases again."""
        listed = self.latest.get("plan") == spec.plan
        self.append(header_of(spec) | {"id": os.urandom(4).hex()})
        self.origin = self.origins[-1]
        for start in () if listed else range(0, len(spec.cases), 100):
            batch = enumerate(spec.cases[start : start + 100], start)
            self.append(*(spec.listed(n) | {"row": case.row} for n, case in batch))
        for key in spec.all_keys() if self.lenders else ():
            self.borrow(key)
        for lender in self.lenders:  # What people said of those replies comes with them.
            rated = (p for p in lender.ratings if p not in self.ratings and p <= self.places.keys())
            kept = [{"type": "rating", "pair": [*p], "better": lender.ratings[p]} for p in rated]
            samples = lender.samples if kept and not self.samples else []
            self.append(*({"type": "sample", **as_json(sample)} for sample in samples), *kept)

    def borrow(self, key: str) -> bool:
        """Whether the call is done. A lender's reply is copied, so that this log stands alone."""
        if self.has_own(key):
            return True
        if lender := self.lender_of(key):
            self.append(lender.read(lender.places[key]) | {"origin": lender.reply(key).origin})
        return lender is not None

    def close(self) -> None:
        """Let go of the file, so that it can be moved, or another run can have it.

        A small log is still read from memory after that, and a large one from where it was.
        """
        for lender in self.lenders:
            lender.close()
        with self.guard:
            if self.path is None or self.file.closed:
                return
            with self.file:
                if self.file.seek(0, os.SEEK_END) <= MOST_KEPT:
                    self.file.seek(0)
                    self.kept = self.file.read()
                if self.writable:
                    self.writable = False
                    logfile.lock(self.file, logfile.FREE)

    def read(self, place: int) -> Json:
        with self.guard, self.reading() as file:
            file.seek(place)
            data = file.read(4096)
            while b"\n" not in data and (more := file.read(len(data))):
                data += more
        return logfile.decode(data.partition(b"\n")[0]) or {"kind": None}

    def reading(self) -> AbstractContextManager[IO[bytes]]:
        if not self.file.closed:
            return nullcontext(self.file)
        if self.kept is not None:
            return io.BytesIO(self.kept)
        if not os.path.isfile(self.whole_path) or os.path.getsize(self.whole_path) < self.end:
            fix = "read the result before you move its log, or give the log to report"
            raise InputError(f"{self.path} has moved, and it holds the replies; {fix}")
        return open(self.whole_path, "rb", buffering=0)

    def holds(self, key: str) -> bool:
        """Whether the call was made, even if it failed."""
        return key in self.places

    def has_own(self, key: str) -> bool:
        """Whether this log itself has a reply that need not be asked for again."""
        return key in self.places and key not in self.failed

    def lender_of(self, key: str) -> "RunLog | None":
        return next((log for log in reversed(self.lenders) if log.is_done(key)), None)

    def is_done(self, key: str) -> bool:
        return self.has_own(key) or bool(self.lenders and self.lender_of(key))

    def reply(self, key: str) -> Reply:
        if reply := self.unread.pop(key, None):
            return reply
        if (place := self.places.get(key)) is None:
            return lender.reply(key) if (lender := self.lender_of(key)) else NOT_CALLED
        return logfile.reply_from(self.read(place), self.origin_at(place))

    def origin_at(self, place: int) -> str | None:
        ours = place >= self.found_end
        return self.origin if ours else self.origins[bisect(self.starts, place) - 1]

    def spec(self, header: Json | None = None) -> RunSpec:
        """The latest run in the file, unless another is asked for."""
        if not (header := header or self.latest):
            raise InputError(f"{self.path} lacks its list of cases; run again with it as --log")
        try:
            return spec_from(header, map(self.read, self.cases[str(header["plan"])]), self.places)
        except (KeyError, TypeError, ValueError) as error:
            fix = "run again with it as --reuse, which keeps its replies"
            problem = f"the run's settings or cases are damaged ({error})"
            raise InputError(f"{self.path}: {problem}; {fix}") from None

    def specs(self, but: tuple[str, str] | None = None) -> Iterator[RunSpec]:
        """Each different run that can be read. `but` is one that the caller already has."""
        for identity, header in self.runs.items():
            if identity != but:
                with suppress(InputError):
                    yield self.spec(header)


def first_header(path: str | Path | None) -> Json | None:
    if not path or logfile.log_kind(path) != "run":
        return None
    return next(iter(RunLog(Path(path), write=False, header_only=True).headers), None)
