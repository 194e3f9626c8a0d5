"""The blocks that every report is made of, and the ways in which it writes figures."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from abkit.analysis.difference import Rate
from abkit.holds.hold import Hold
from abkit.inputs.variants import Variant
from abkit.scoring.table import ScoreTable
from abkit.stats import TIE, is_known
from abkit.text import rounded

VERDICT_TONES = ("good", "bad", "undecided")
BLANKS = {"0", "-", "", "unknown"}

TONES = {"better": "good", "worse": "bad"}
SHOWN = 3  # Examples of each kind.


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
    cases: Sequence[Sequence[int]] = ()  # The positions that each row counts. A page links to them.
    alarming: Container[int] = ()  # The rows that a page marks.

    def without_blanks(self) -> "Table":
        columns = list(zip(self.header, *self.rows, strict=True))
        kept = [n for n, cells in enumerate(columns) if not BLANKS.issuperset(cells[1:])]
        header, *rows = map(list, zip(*(columns[n] for n in kept), strict=True))
        return replace(self, header=header, rows=rows, words=sum(n < self.words for n in kept))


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
        """Return half the span of an axis, in round tens of points, that shows every interval."""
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


class Estimate(Protocol):
    """A difference with its interval."""

    @property
    def estimate(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...
    @property
    def p(self) -> float: ...


def percent(value: float | None) -> str:
    if value is None or not is_known(value):
        return "-"
    shown = f"{value:.1%}"
    return rounded(value)[0] if shown in ("0.0%", "100.0%") and TIE < value < 1 - TIE else shown


def points(value: float) -> str:
    return f"{value * 100:+.1f}" if is_known(value) else "-"


def rate_span(rate: Rate) -> str:
    return f"{rate.low * 100:.1f} to {rate.high * 100:.1f}" if is_known(rate.low) else "-"


def point_span(low: float, high: float) -> str:
    return f"{points(low)} to {points(high)}" if is_known(low) else "-"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def confidence(alpha: float) -> str:
    return f"{100 - alpha * 100:g}%"


def estimate_text(one: Estimate, alpha: float) -> str:
    interval = f"{confidence(alpha)} interval {point_span(one.low, one.high)}"
    return f"{points(one.estimate)} points ({interval}, {p_value(one.p)})"


def verdict_sentence(a: str, b: str, verdict: str, margin: float) -> str:
    return {
        "better": f"{b} is better than {a}",
        "worse": f"{b} is worse than {a}",
        "equivalent": f"{b} and {a} are equivalent, within {margin:g} points",
        "inconclusive": f"Inconclusive between {b} and {a}",
    }[verdict]


def plain_rates(name: str, verb: str, before: float, after: float) -> str:
    old, new = rounded(before, after)
    change = "as before" if old == new else f"{'up' if after > before else 'down'} from {old}"
    return f"{name} {verb} {new}, {change}."


def advised(text: str, keep: str, verdict: str, undecided: str) -> Text:
    advice = {"better": "Ship it.", "inconclusive": undecided}.get(verdict, f"{keep}.")
    return Text(text, TONES.get(verdict, "undecided"), advice)


def held_text(text: str, keep: str) -> Text:
    """What to do comes before the figures, which a hold puts in doubt."""
    return Text(f"No decision yet. {keep} for now.", "undecided", f"As scored: {text}")


def how_to_finish(log: object) -> str:
    return f"To finish it, repeat the run with --log {log}" if log else ""
