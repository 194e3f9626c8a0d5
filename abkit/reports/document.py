"""The parts that every report is made of, whatever its format."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from abkit.inputs.variants import Variant
from abkit.jsondata import Json, Record, children, unpacked
from abkit.scoring.table import Scorecard

VERDICT_TONES = ("good", "bad", "undecided")


class Text(Record):
    """A paragraph."""

    text: str
    tone: str = ""  # One of VERDICT_TONES, "warning", "title", "heading", "aside", or none.
    advice: str = ""  # What to do about it, or a hold's figures. It gets a line of its own.


class Table(Record):
    """The first `words` columns hold words, and the rest figures."""

    header: list[str]
    rows: list[list[str]]
    words: int = 1
    leads_to_cases: bool = False  # Each row names a label, a check or a group.

    def without_blanks(self) -> "Table":
        """Without the columns that say nothing."""
        columns = list(zip(self.header, *self.rows, strict=True))
        kept = [n for n, cells in enumerate(columns) if {*cells[1:]} - {"0", "-", "", "unknown"}]
        header, *rows = map(list, zip(*(columns[n] for n in kept), strict=True))
        return Table(header, rows, sum(n < self.words for n in kept))


class Bar(Record):
    """An estimate with its interval."""

    label: str
    value: float
    low: float
    high: float
    verdict: str = ""


class Intervals(Record):
    """Differences against a margin; or with no margin, rates, which the tables give in text."""

    bars: list[Bar]
    margin: float | None = None

    @property
    def reach(self) -> float:
        """Half the span of an axis, in round tens of points, that shows every interval."""
        ends = [abs(end) for bar in self.bars for end in (bar.low, bar.high)]
        return min(1.0, (int(max(self.margin or 0, *ends) * 10) + 1) / 10)


class Examples(Record):
    """A few cases, each with labelled texts about it."""

    heading: str
    items: list[tuple[str, list[tuple[str, str]]]]


class Chart(Record):
    """Rates against some figure."""

    title: str
    x_label: str
    y_label: str
    series: list[tuple[str, list[tuple[float, float]]]]


class Appendix(Record):
    """What only a page has room for: cost against quality, the prompts, and every case."""

    spent: Sequence[tuple[str, float, Any]]  # Each variant's name, mean and usage.
    quality: str
    prompts: Sequence[Variant]  # The others are marked against the first.
    card: Scorecard | None = None


Block = Text | Table | Intervals | Examples | Chart | Appendix
Blocks = Iterator[Block]


def leaves(value: Any, path: str = "") -> Json:
    if not value or not isinstance(value, dict | list):
        return {path.lstrip("."): json.dumps(value, ensure_ascii=False)}
    steps = (f".{k}" if isinstance(value, dict) else f"[{n}]" for n, k in enumerate(value))
    inner = zip(steps, children(value), strict=True)
    return {at: leaf for step, child in inner for at, leaf in leaves(child, path + step).items()}


def told_apart(texts: dict[str, str]) -> list[tuple[str, str]]:
    """Texts that are too long to show whole, narrowed to where the last two differ."""
    if len(texts) < 2 or max(map(len, texts.values())) <= 60:
        return list(texts.items())
    flat = {name: leaves(unpacked(text)) for name, text in texts.items()}
    *_, old, new = flat.values()
    paths = [path for path in old | new if old.get(path) != new.get(path)]
    paths.sort(key=lambda path: sum(path not in fields for fields in flat.values()))
    if paths and "" not in old | new:
        more = f" (and {len(paths) - 1} more)" if paths[1:] else ""
        said = {n: f"{paths[0]} = {f.get(paths[0], '(absent)')}{more}" for n, f in flat.items()}
        return [(name, texts[name] if "" in flat[name] else said[name]) for name in texts]
    start = os.path.commonprefix(list(texts.values())[-2:])[:-15]
    alike = {name for name, text in texts.items() if len(start) > 10 and text.startswith(start)}
    return [(n, "..." + text[len(start) :] if n in alike else text) for n, text in texts.items()]
