"""A finished result, and the one way to write a file: never over an input, and never a stump."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from abkit.console import visible, write_safely
from abkit.errors import InputError, extra
from abkit.inputs.tables import read_toml
from abkit.jsondata import Json, as_json, dig
from abkit.reports.document import Block, Text
from abkit.reports.terminal import as_terminal
from abkit.running.log import first_header
from abkit.running.logfile import log_kind
from abkit.scoring.table import Scorecard
from abkit.text import plain_name

FORMATS = ("text", "json", "markdown", "html", "csv")
WRITERS = {"markdown": "pages.markdown", "html": "pages.html", "csv": "imports.csv"}
EXTENSIONS = {".html": "html", ".htm": "html", ".md": "markdown", ".json": "json", ".csv": "csv"}
EXTENSIONS[".txt"] = "text"
R = TypeVar("R", bound="Result")


def writer(format: str, details: object = False) -> Any:
    """None for a format that the core writes itself."""
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; use {', '.join(FORMATS)}")
    if format == "text" and details:
        extra("pages.details", "the full report")
    return extra(WRITERS[format], f"the {format} format") if format in WRITERS else None


@dataclass(repr=False)
class Result:
    """Each format's code is loaded only if it is asked for."""

    _found: Any  # A record, perhaps with `gates` and `incomplete`.
    _blocks: Callable[[bool], Iterable[Block]]  # In full, or for one screen.
    _rows: Scorecard | Callable[[], Iterable[Json]]  # For CSV.

    def to_dict(self) -> Json:
        """What --format json prints."""
        return dict(as_json(self._found))

    def exit_status(self) -> int:
        """What the command exits with. An incomplete run never passes a gate."""
        if getattr(self._found, "incomplete", False):
            return 3
        return 1 if any(gate.failing for gate in getattr(self._found, "gates", [])) else 0

    def __repr__(self) -> str:
        """The headline, which is what a failed assertion should show."""
        paragraphs = (block for block in self._blocks(False) if isinstance(block, Text))
        texts = (text for text in paragraphs if text.tone not in ("aside", "title"))
        return next((visible(f"{text.text} {text.advice}".strip()) for text in texts), "")

    def print_report(self, format: str = "text", file: Any = None, details: bool = False) -> None:
        file = file or sys.stdout
        is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        texts: Iterable[str]
        if format == "json":
            texts = [json.dumps(self.to_dict(), indent=2, default=str), "\n"]
        elif format == "text":
            texts = as_terminal(self._blocks(details), colour=file.isatty() and not is_plain)
        else:
            texts = writer(format)(self if format == "csv" else self._blocks(True))
        for text in texts:
            write_safely(text, file)
        file.flush()


def files_in(given: Any, folder: Path = Path(), depth: int = 2) -> Iterator[Path]:
    """Whatever in some arguments could be a file, and whatever a TOML file among those names."""
    if isinstance(given, Mapping | list | tuple):
        for item in given.values() if isinstance(given, Mapping) else given:
            yield from files_in(item, folder, depth)
    elif isinstance(given, str | Path) and "\0" not in str(given):
        yield (path := folder / given)
        if depth and path.suffix.lower() == ".toml" and os.path.isfile(path):
            named = [value for key, value in read_toml(path).items() if plain_name(key) != "output"]
            yield from files_in(named, path.parent, depth - 1)
        elif depth == 2 and path.name and os.path.isdir(path):  # Another tool's results.
            yield from (file for end in ("csv", "json") for file in path.rglob(f"*.{end}"))
        elif os.path.isfile(path) and (source := dig(first_header(path), "source")):
            yield Path(str(source))


def check_target(target: str | Path, kinds: Iterable[str], inputs: list[Any]) -> None:
    """A file that we are to write. It is checked before the run, so that no work is lost."""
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
    """A path to write to. Only once that is whole does it take the target's place."""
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


def written(result: R, target: Path | None) -> R:
    if target:
        with replacing(target) as draft, open(draft, "w", encoding="utf-8", newline="") as file:
            result.print_report(EXTENSIONS[target.suffix.lower()], file, details=True)
    return result


def target_of(options: Json, inputs: list[Any]) -> Path | None:
    """Takes `output` from the options. Its path is made whole, since users' code may chdir."""
    if not (output := options.pop("output", None)):
        return None
    check_target(output, EXTENSIONS, [*inputs, *options.values()])
    writer(EXTENSIONS[Path(output).suffix.lower()], details=True)
    return Path(output).absolute()
