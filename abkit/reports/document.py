"""The parts that every report is made of, whatever its format."""

from collections.abc import Sequence

from abkit.analysis.scorecard import Scorecard
from abkit.base.records import frozen
from abkit.inputs.variants import Variant

VERDICT_TONES = ("good", "bad", "undecided")


@frozen
class Text:
    """A paragraph."""

    text: str
    tone: str = ""  # One of VERDICT_TONES, "warning", "title", "heading", "aside", or none.
    advice: str = ""  # What to do about it, or a hold's figures. It gets a line of its own.


@frozen
class Table:
    """The first `words` columns hold words, and the rest figures."""

    header: list[str]
    rows: list[list[str]]
    words: int = 1
    leads_to_cases: bool = False  # Each row names a label, a check or a group.

    def without_blanks(self) -> "Table":
        """Without the columns that say nothing."""
        columns = zip(self.header, *self.rows, strict=True)
        kept = [c for c in columns if set(c[1:]) - {"0", "-", "", "unknown"}]
        header, *rows = map(list, zip(*kept, strict=True))
        return Table(header, rows, self.words)


@frozen
class Bar:
    """An estimate with its interval."""

    label: str
    value: float
    low: float
    high: float
    verdict: str = ""


@frozen
class Intervals:
    """Differences against a margin; or with no margin, rates, which the tables give in text."""

    bars: list[Bar]
    margin: float | None = None

    @property
    def reach(self) -> float:
        """Half the span of an axis, in round tens of points, that shows every interval."""
        ends = [abs(end) for bar in self.bars for end in (bar.low, bar.high)]
        return min(1.0, (int(max(self.margin or 0, *ends) * 10) + 1) / 10)


@frozen
class Examples:
    """A few cases, each with labelled texts about it."""

    heading: str
    items: list[tuple[str, list[tuple[str, str]]]]


@frozen
class Chart:
    """Rates against some figure."""

    title: str
    x_label: str
    y_label: str
    series: list[tuple[str, list[tuple[float, float]]]]


@frozen
class Costs:
    """Each variant's name, mean, calls, cost and tokens."""

    spent: Sequence[tuple[str, float, int, float | None, float | None]]
    quality: str


@frozen
class PromptTexts:
    """The first is the one that the others are marked against."""

    variants: Sequence[Variant]


@frozen
class Cases:
    """Every case. Only a page has room for them."""

    card: Scorecard


Block = Text | Table | Intervals | Examples | Chart | Costs | PromptTexts | Cases
