"""A finished result, which can be printed in any format."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TextIO

from abkit.analysis.holds.hold import Hold
from abkit.console import visible, write_safely
from abkit.errors import InputError
from abkit.holds.decision import Result
from abkit.inputs.rules import FORMATS
from abkit.jsondata import Json
from abkit.reports.document import Blocks, Text
from abkit.reports.export import exported_rows
from abkit.reports.markdown import as_markdown
from abkit.reports.page import as_html
from abkit.reports.spreadsheet import as_csv
from abkit.reports.terminal import as_terminal


class Report(ABC):
    """A subclass gives its content three ways: as JSON, as blocks for people, and as rows."""

    @abstractmethod
    def to_dict(self) -> Json:
        """What --format json prints."""

    @abstractmethod
    def _blocks(self, full: bool) -> Blocks:
        """In full, or for one screen."""

    @abstractmethod
    def _rows(self) -> Iterable[Json]:
        """For CSV."""

    def exit_status(self) -> int:
        """What the command exits with."""
        return 0

    def _unfinished(self) -> str:
        """What is left to do, if calls are."""
        return ""

    def __repr__(self) -> str:
        """The headline and any holds, which is what a failed assertion should show."""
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
        """As the command would print it."""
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
