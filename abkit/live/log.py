"""Writing a live experiment's log, from any number of threads and processes."""

import os
import time
from pathlib import Path
from typing import IO

from abkit.console import note
from abkit.errors import InputError
from abkit.jsondata import Json
from abkit.models.reply import Reply
from abkit.running.logfile import (
    encode,
    lock,
    log_kind,
    new_header,
    open_for_append,
    reply_record,
    unlock,
    write_all,
)


class LiveLog:
    """Opened and locked for each record, so threads, forks and log rotation are all safe."""

    def __init__(self, path: Path, header: Json) -> None:
        self.path = path
        self.header = header
        self.size: int | None = None  # Of the log, when this process last wrote to it.

    def append_request(self, request: Json, reply: Reply) -> None:
        """It never raises: the user still gets the reply that was paid for."""
        try:
            self.append(request | reply_record(reply))
        except (OSError, InputError) as error:
            note(f"prompt-ab could not log a request to {self.path}: {error}")

    def append(self, record: Json | None) -> None:
        """With no record, it only makes sure that the log has this process's header."""
        stamp = {"experiment": self.header["experiment"], "time": round(time.time(), 6)}
        data = encode(record | stamp) if record else b""
        with open_for_append(self.path, "live") as file:
            lock(file, wait=True)
            try:
                self.write(file, data)
            finally:
                unlock(file)

    def write(self, file: IO[bytes], data: bytes) -> None:
        size = file.seek(0, os.SEEK_END)
        # A log that has shrunk was rotated, and may not know this process's settings.
        if not size or self.size is None or size < self.size:
            data = encode(new_header("live", self.header)) + data
        if size and file.seek(size - 1) >= 0 and file.read(1) != b"\n":
            if log_kind(self.path) == "empty":
                size = file.truncate(0)
            else:
                data = b"\n" + data  # A crash tore the last line; do not join it.
        write_all(file, data)
        self.size = size
