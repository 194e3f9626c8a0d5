"""The file of a run log: lines that are appended, and found again by their place."""

import io
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from abkit.errors import InputError
from abkit.jsondata import Json
from abkit.running.logfile import decode, encode, open_run_log, unlock, write_all

MOST_KEPT = 2**22  # Bytes of a closed log that stay in memory.


class LogLines:
    """With no path it is a temporary file, which stays open for as long as it is needed."""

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
        """Each line's place and record, or None if it is damaged. A torn last line is dropped."""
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
        """Gives its place. There is no buffer, so that a crash loses only the calls in flight."""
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
        """The record at this place. One that is damaged has no kind."""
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
