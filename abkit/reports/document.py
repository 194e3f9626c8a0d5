"""The parts that every report is made of, whatever its format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abkit.analysis.holds.hold import Hold
from abkit.inputs.variants import Variant
from abkit.scoring.table import ScoreTable

VERDICT_TONES = ("good", "bad", "undecided")
BLANKS = {"0", "-", "", "unknown"}


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    tone: str = ""  # One of VERDICT_TONES, "warning", "title", "heading", "aside", or none.
    advice: str = ""  # What to do about it. It gets a line of its own.


@dataclass(frozen=True)
class Lines:
    """Short sentences, each on a line of its own."""

    lines: list[str]
    command: str = ""  # It follows them, and is never wrapped.


@dataclass(frozen=True)
class Table:
    """The first `words` columns hold words, and the rest figures."""

    header: list[str]
    rows: list[list[str]]
    words: int = 1
    leads_to_cases: bool = False  # Each row names a label, a check or a group.

    def without_blanks(self) -> "Table":
        """Without the columns that say nothing."""
        columns = list(zip(self.header, *self.rows, strict=True))
        kept = [n for n, cells in enumerate(columns) if not BLANKS.issuperset(cells[1:])]
        header, *rows = map(list, zip(*(columns[n] for n in kept), strict=True))
        return Table(header, rows, sum(n < self.words for n in kept))


@dataclass(frozen=True)
class Bar:
    """An estimate with its interval."""

    label: str
    value: float
    low: float
    high: float
    verdict: str = ""


@dataclass(frozen=True)
class Intervals:
    """Some differences with their intervals, to be drawn against the margin."""

    bars: list[Bar]
    margin: float

    @property
    def reach(self) -> float:
        """Half the span of an axis, in round tens of points, that shows every interval."""
        ends = [abs(end) for bar in self.bars for end in (bar.low, bar.high)]
        return min(1.0, (int(max(self.margin, *ends) * 10) + 1) / 10)


@dataclass(frozen=True)
class Examples:
    """A few cases, each with labelled texts about it."""

    heading: str
    items: list[tuple[str, list[tuple[str, str]]]]


@dataclass(frozen=True)
class Appendix:
    """What only a page has room for: the prompts, and every case."""

    prompts: Sequence[Variant]  # The others are marked against the first.
    table: ScoreTable | None = None


@dataclass(frozen=True)
class Change:
    """A stretch of a text. One that is the same on both sides has no label."""

    old: str
    new: str
    label: str = ""
    tone: str = ""


@dataclass(frozen=True)
class Diff:
    """A text with its changes marked in place. Only a page shows it."""

    heading: str
    changes: list[Change]


Block = Diff | Text | Lines | Hold | Table | Intervals | Examples | Appendix
Blocks = Iterator[Block]
