"""Write the log of a live experiment, and join such logs on disk so that they fit in memory."""

import os
import sqlite3
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from abkit.console import note
from abkit.errors import InputError, Problems
from abkit.inputs.cases import SETTINGS_COLUMN, figure_in, score_in, unguarded_rows
from abkit.inputs.variants import Variant
from abkit.jsondata import Json, amount, children, dig, read_record, unpacked
from abkit.models.reply import Reply
from abkit.running.logfile import (
    decode,
    encode,
    lock,
    log_kind,
    new_header,
    open_for_append,
    reply_record,
    unlock,
    write_all,
)
from abkit.text import is_blank

TEXTS = ("id", "experiment", "setup", "variant", "user", "kind")
NUMBERS = ("time", "latency", "input_tokens", "output_tokens", "cost")
REQUEST = (*TEXTS, *NUMBERS)

# Outcomes arrive later, from any process, in any log.
TABLES = f"""
CREATE TABLE request ({", ".join(REQUEST)}, PRIMARY KEY (id));
CREATE TABLE outcome (id PRIMARY KEY, score, time);
CREATE VIEW joined AS SELECT request.*, score FROM request LEFT JOIN outcome USING (id);
"""
ADD_REQUEST = f"INSERT OR IGNORE INTO request VALUES ({', '.join('?' * len(REQUEST))})"
ADD_OUTCOME = """INSERT INTO outcome VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE
SET score = excluded.score, time = excluded.time WHERE excluded.time >= time"""


class LiveLog:
    """Opened and locked for each record, so threads, forks and log rotation are all safe."""

    def __init__(self, path: Path, header: Json) -> None:
        self.path = path
        self.header = header
        self.size: int | None = None  # Of the log, when this process last wrote to it.

    def append_request(self, request: Json, reply: Reply) -> None:
        """Log a request, and never raise, so that the user still gets the reply."""
        try:
            self.append(request | reply_record(reply))
        except (OSError, InputError) as error:
            note(f"prompt-ab could not log a request to {self.path}: {error}")

    def append(self, record: Json | None) -> None:
        """Log a record. With none, only make sure that the log has this process's header."""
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


@dataclass(frozen=True)
class Setup:
    """An experiment's design, as one process had it. `setup` is its fingerprint."""

    experiment: str
    setup: str
    variants: list[Variant]
    weights: dict[str, float]
    planned_users: int

    def __post_init__(self) -> None:
        names = [variant.name for variant in self.variants]
        "".join([self.experiment, *names]).encode()  # The database cannot hold every text.
        if len(set(names)) < 2 or set(names) != set(self.weights):
            raise ValueError("the weights are not those of the variants")
        if not min(self.planned_users, *self.weights.values()) > 0:
            raise ValueError("the plan is not positive")


class Traffic:
    """The requests and outcomes of some logs. A record that two of them hold counts once."""

    def __init__(self, paths: list[Path]) -> None:
        self.db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self.db.close)
        self.db.executescript(TABLES)
        self.setups: dict[tuple[str, str], Setup] = {}
        self.damaged = 0
        for path in paths:
            for record in records_in(path):
                try:
                    self.add(record or {})
                except (KeyError, TypeError, ValueError, sqlite3.ProgrammingError, OverflowError):
                    self.damaged += 1

    def add(self, record: Json) -> None:
        if record["type"] == "live":
            setup = read_record(Setup, record)
            self.setups.setdefault((setup.experiment, setup.setup), setup)
        elif record["type"] == "request":
            if (user := record.get("user")) is not None:
                record["user"] = str(user).encode(errors="backslashreplace").decode()
            figures = [amount(record.get(column)) for column in NUMBERS]
            self.db.execute(ADD_REQUEST, [*(record[column] for column in TEXTS), *figures])
        elif record["type"] == "outcome" and 0 <= record["score"] <= 1:
            self.db.execute(ADD_OUTCOME, (record["id"], record["score"], record["time"]))
        else:
            raise ValueError("not a record of live traffic")

    def experiments(self) -> list[str]:
        return sorted({experiment for experiment, _ in self.setups})

    def setups_of(self, name: str) -> list[Setup]:
        """List an experiment's set-ups in order of use, but for those that only took outcomes."""
        query = "SELECT setup FROM request WHERE experiment = ? GROUP BY setup ORDER BY min(time)"
        used = [setup for (setup,) in self.db.execute(query, [name])]
        known = {one.setup: one for one in self.setups.values() if one.experiment == name}
        return [known[setup] for setup in used if setup in known] or list(known.values())[-1:]

    def rows(self, name: str) -> Iterator[Json]:
        """Yield a row for each request, for an export."""
        setups = [setup_record(setup) for setup in self.setups_of(name)]
        settings: Json | None = {"experiment": name, "setups": setups}
        for values in self.db.execute("SELECT * FROM joined WHERE experiment = ?", [name]):
            row = dict(zip((*REQUEST, "score"), values, strict=True))
            # Prefixed, so that a spreadsheet does not take a digest for a number.
            yield row | {"setup": f"s{row['setup']}", SETTINGS_COLUMN: settings}
            settings = None


def setup_record(setup: Setup) -> Json:
    return vars(setup) | {"variants": [variant.as_json() for variant in setup.variants]}


def records_in(path: Path) -> Iterator[Json | None]:
    if path.suffix.lower() == ".csv":
        yield from exported_records(path)
    elif log_kind(path) in ("live", "empty"):
        with open(path, "rb") as lines:
            yield from map(decode, lines)
    else:
        raise InputError(f"{path} is not a live log; for a run log use paired_harness.py report")


def exported_records(path: Path) -> Iterator[Json | None]:
    problems = Problems()
    for row in unguarded_rows(path, [*REQUEST], None, problems):
        for setup in children(dig(unpacked(row.get(SETTINGS_COLUMN)), "setups")):
            yield setup | {"type": "live"} if isinstance(setup, dict) else None
        texts = {key: row.need(key, "use a CSV from ab_live.py") for key in TEXTS}
        request = texts | {key: figure_in(row, key) for key in NUMBERS}
        user = None if is_blank(texts["user"]) else texts["user"]
        yield request | {"type": "request", "setup": str(texts["setup"])[1:], "user": user}
        if (score := score_in(row)) is not None:
            yield {"type": "outcome", "id": request["id"], "score": score, "time": 0}
    problems.raise_any()
