"""A finished result, and writing it in any of the five formats."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TextIO

from abkit.analysis.scorecard import Scorecard
from abkit.base.console import visible, write_safely
from abkit.base.errors import InputError, extra
from abkit.base.records import Json, as_json
from abkit.reports.document import Block, Text
from abkit.reports.terminal import as_terminal

FORMATS = ("text", "json", "markdown", "html", "csv")
WRITERS = {"markdown": "pages.markdown", "html": "pages.html", "csv": "imports.csv"}


def writer(format: str) -> Any:
    """None for a format that the core writes itself."""
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; use {', '.join(FORMATS)}")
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

    def print_report(
        self, format: str = "text", file: TextIO | None = None, details: bool = False
    ) -> None:
        file = file or sys.stdout
        colour = (
            file.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )
        for text in self._render(format, colour, details):
            write_safely(text, file)
        file.flush()

    def _render(self, format: str, colour: bool, details: bool) -> Iterable[str]:
        if format == "json":
            return [json.dumps(self.to_dict(), indent=2, default=str), "\n"]
        if format == "text":
            return as_terminal(self._blocks(details), colour)
        lines: Iterable[str] = writer(format)(self if format == "csv" else self._blocks(True))
        return lines
