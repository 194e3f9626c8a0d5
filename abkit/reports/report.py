"""Print a finished result in any format, or write it to a file without harming an input."""

import json
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from abkit.console import visible, write_safely
from abkit.errors import InputError
from abkit.holds.decision import Result
from abkit.holds.hold import Hold
from abkit.inputs.options import FORMATS
from abkit.inputs.settings import GIT
from abkit.inputs.tables import read_toml
from abkit.jsondata import Json, dig
from abkit.reports.document import Blocks, Text
from abkit.reports.export import as_csv, exported_rows
from abkit.reports.page import as_html
from abkit.reports.terminal import as_markdown, as_terminal
from abkit.running.logfile import first_header, log_kind
from abkit.text import plain_name

EXTENSIONS = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".json": "json",
    ".csv": "csv",
    ".txt": "text",
}


class Report(ABC):
    """A subclass gives its content three ways: as JSON, as blocks for people, and as rows."""

    @abstractmethod
    def to_dict(self) -> Json:
        """Return what --format json prints."""

    @abstractmethod
    def _blocks(self, full: bool) -> Blocks:
        """Yield the report's blocks, in full or for one screen."""

    @abstractmethod
    def _rows(self) -> Iterable[Json]:
        """Yield the rows of the CSV."""

    def exit_status(self) -> int:
        """Return what the command exits with."""
        return 0

    def _unfinished(self) -> str:
        """Say what is left to do, if any calls are."""
        return ""

    def __repr__(self) -> str:
        """Return the headline and any holds, which is what a failed assertion should show."""
        blocks = list(self._blocks(full=False))
        texts = [
            one for one in blocks if isinstance(one, Text) and one.tone not in ("aside", "title")
        ]
        parts = [f"{text.text} {text.advice}".strip() for text in texts[:1]]
        parts += [f"Hold: {block}" for block in blocks if isinstance(block, Hold)]
        return visible(" ".join(parts))

    def print_report(
        self, format: str = "text", file: TextIO | None = None, details: bool = False
    ) -> None:
        """Print the report as the command would."""
        file = file or sys.stdout
        for text in self._texts(format, details, colour=has_colour(file)):
            write_safely(text, file)
        file.flush()

    def _texts(self, format: str, details: bool, colour: bool) -> Iterable[str]:
        match format:
            case "text":
                return as_terminal(self._blocks(details), colour)
            case "json":
                return [json.dumps(self.to_dict(), indent=2, default=str), "\n"]
            case "markdown":
                return as_markdown(self._blocks(full=True))
            case "html":
                return as_html(self._blocks(full=True))
            case "csv":
                return as_csv(self._rows())
        raise InputError(f"unknown format {format!r}; use {', '.join(FORMATS)}")


def has_colour(file: TextIO) -> bool:
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return file.isatty() and not is_plain


class RunReport(Report):
    """The report of one run."""

    def __init__(self, result: Result) -> None:
        self._result = result

    def exit_status(self) -> int:
        return self._result.exit_status

    def _rows(self) -> Iterable[Json]:
        return exported_rows(self._result)

    def _unfinished(self) -> str:
        run = self._result.run
        if run.stopped:
            return f"Stopped: {run.stopped}."
        return f"Scores missing: {run.calls.missing:,}." if run.calls.missing else ""


def files_in(given: object, folder: Path = Path(), depth: int = 2) -> Iterator[Path]:
    """List whatever in some arguments could be a file, and whatever those files name."""
    if isinstance(given, Mapping):
        given = list(given.values())
    if isinstance(given, list | tuple):
        for item in given:
            yield from files_in(item, folder, depth)
    elif isinstance(given, str | Path) and "\0" not in str(given):
        for path in places_of(str(given), folder):
            yield path
            yield from files_behind(path, depth)


def places_of(text: str, folder: Path) -> list[Path]:
    """List the paths that a text may name.

    The working copy of git:REV:PATH is an input too: it may hold work that is not committed.
    """
    if named := GIT.fullmatch(text):
        return [top / named["path"] for top in (folder, *folder.absolute().parents)]
    programs = re.findall(r"([^*+=]+\.py):\w", text[:1000])  # As in 0.5*my.py:score.
    return [folder / name.strip() for name in (text, *programs)]


def files_behind(path: Path, depth: int) -> Iterator[Path]:
    if depth and path.suffix.lower() == ".toml" and os.path.isfile(path):
        named = [value for key, value in read_toml(path).items() if plain_name(key) != "output"]
        yield from files_in(named, path.parent, depth - 1)
    elif depth == 2 and path.name and os.path.isdir(path):  # Another tool's results.
        yield from path.rglob("*.csv")
        yield from path.rglob("*.json")
    elif os.path.isfile(path) and (source := dig(first_header(path), "source")):
        yield Path(str(source))


def check_target(target: str | Path, kinds: Iterable[str], inputs: object) -> None:
    """Check a file that we are to write, before the run, so that no work is lost."""
    path = Path(target)
    if path.suffix.lower() not in kinds:
        raise InputError(f"{path}: the extension sets the format; use {', '.join(kinds)}")
    for file in files_in(inputs):
        both = os.path.exists(file) and path.exists()
        if path.samefile(file) if both else os.path.abspath(file) == os.path.abspath(path):
            raise InputError(f"{path} is an input of this command; name another file to write")
    writable = os.access(path if path.exists() else path.parent, os.W_OK)
    if path.is_dir() or not writable or not path.parent.is_dir():
        raise InputError(f"cannot write {path}; name a file in a folder that exists")
    if path.exists() and log_kind(path) in ("run", "live"):
        raise InputError(f"{path} is a log; name another file to write")


@contextmanager
def replacing(target: str | Path) -> Iterator[Path]:
    """Give a path to write to, which takes the target's place only once it is whole."""
    path = Path(os.path.realpath(target))
    if (path.exists() and not path.is_file()) or not os.access(path.parent, os.W_OK):
        yield path  # A pipe or a device, or a file beside which nothing can be made.
        return
    draft = path.with_name(f".{os.urandom(6).hex()}.part")
    try:
        yield draft
        with suppress(OSError):
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_report(report: Report, target: Path | None) -> None:
    """Write a report in the format that the file's extension names."""
    if target:
        with replacing(target) as draft, open(draft, "w", encoding="utf-8", newline="") as file:
            report.print_report(EXTENSIONS[target.suffix.lower()], file, details=True)


def target_of(output: str | Path | None, inputs: object) -> Path | None:
    """Return the checked file for a report. Its path is made whole, since users' code may chdir."""
    if not output:
        return None
    check_target(output, EXTENSIONS, inputs)
    return Path(output).absolute()
