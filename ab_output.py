"""A finished result, and writing it in any of the five formats."""

import copy
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TextIO

from ab_console import write_safely
from ab_document import Block, as_markdown, as_terminal
from ab_input import InputError, Json
from ab_results import csv_lines

__all__ = ["Result"]

FORMATS = ("text", "json", "markdown", "html", "csv")


@dataclass(repr=False)
class Result:
    _data: Json
    _blocks: Callable[[], Iterable[Block]]
    _rows: Callable[[], Iterable[Json]]

    def to_dict(self) -> Json:
        """What --format json prints."""
        return copy.deepcopy(self._data)

    def exit_status(self) -> int:
        """What the command exits with. An incomplete run never passes a gate."""
        if self._data.get("incomplete"):
            return 3
        return 1 if any(gate["failing"] for gate in self._data.get("gates", [])) else 0

    def print_report(self, format: str = "text", file: TextIO | None = None) -> None:
        file = file or sys.stdout
        colour = (
            file.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )
        for text in self._render(format, colour):
            write_safely(text, file)
        file.flush()

    def _render(self, format: str, colour: bool) -> Iterator[str]:
        if format == "json":
            return iter([json.dumps(self._data, indent=2, default=str), "\n"])
        if format == "csv":
            return csv_lines(self._rows())
        if format == "html":
            from ab_html import as_html  # Only when it is needed: start-up time is mostly imports.

            return as_html(self._blocks())
        if format == "markdown":
            return as_markdown(self._blocks())
        if format == "text":
            return as_terminal(self._blocks(), colour)
        raise InputError(f"unknown format {format!r}; use {', '.join(FORMATS)}")
