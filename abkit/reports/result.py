"""A finished result, and writing it in any of the five formats."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from abkit.analysis.holds import Hold
from abkit.analysis.scorecard import Scorecard
from abkit.base.console import write_safely
from abkit.base.errors import InputError
from abkit.base.jsontext import Json
from abkit.base.records import as_json
from abkit.reports.document import Block
from abkit.reports.terminal import as_terminal
from abkit.running.store import Store

FORMATS = ("text", "json", "markdown", "html", "csv")


def exported(card: Scorecard, store: Store, holds: Mapping[str, Sequence[Hold]]) -> Iterable[Json]:
    from abkit.extras.imports.export import result_rows

    return result_rows(card, store, holds)


@dataclass(repr=False)
class Result:
    """Each format's code is loaded only if it is asked for."""

    _found: Any  # A record, perhaps with `gates` and `incomplete`.
    _blocks: Callable[[], Iterable[Block]]
    _rows: Callable[[], Iterable[Json]]

    def to_dict(self) -> Json:
        """What --format json prints."""
        return dict(as_json(self._found))

    def exit_status(self) -> int:
        """What the command exits with. An incomplete run never passes a gate."""
        if getattr(self._found, "incomplete", False):
            return 3
        return 1 if any(gate.failing for gate in getattr(self._found, "gates", [])) else 0

    def print_report(self, format: str = "text", file: TextIO | None = None) -> None:
        file = file or sys.stdout
        colour = (
            file.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )
        for text in self._render(format, colour):
            write_safely(text, file)
        file.flush()

    def _render(self, format: str, colour: bool) -> Iterator[str]:
        if format == "text":
            return as_terminal(self._blocks(), colour)
        if format == "json":
            return iter([json.dumps(self.to_dict(), indent=2, default=str), "\n"])
        if format == "csv":
            from abkit.extras.imports.export import csv_lines

            return csv_lines(self._rows())
        if format == "html":
            from abkit.extras.pages.page import as_html

            return as_html(self._blocks())
        if format == "markdown":
            from abkit.extras.pages.markdown import as_markdown

            return as_markdown(self._blocks())
        raise InputError(f"unknown format {format!r}; use {', '.join(FORMATS)}")
