"""The parts of a report, and how a terminal and Markdown show them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ab_console import one_line, visible
from ab_input import Json

__all__: list[str] = []

WIDTH = 80
MARKDOWN_BYTES = 60_000  # A pull-request comment holds 65,536 characters.
COLOURS = {"good": "1;32", "bad": "1;31", "undecided": "1;33", "warning": "33", "heading": "1"}
BREAK = re.compile("(?<![<=]) (?![<=])")  # Not inside "p < 0.001".
VERDICT_TONES = ("good", "bad", "undecided")


@dataclass
class Text:
    text: str
    tone: str = ""  # A key of COLOURS, "aside", or none.
    advice: str = ""  # What to do about it. A terminal gives it a line of its own.


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]
    words: int = 1  # This many columns hold words; the rest hold figures.


@dataclass
class Intervals:
    rows: list[tuple[str, Json]]  # A label, and mean or difference with low and high.
    margin: float | None = None  # None for rates, which the tables give in text.


@dataclass
class Examples:
    heading: str
    items: list[tuple[str, list[tuple[str, str]]]]  # A case, and labelled texts about it.


@dataclass
class Chart:
    title: str
    x_label: str
    y_label: str
    series: list[tuple[str, list[tuple[float, float]]]]  # Rates against some figure.


@dataclass
class Prompts:
    texts: list[tuple[str, str]]  # The first is the one that the others are marked against.


@dataclass
class Cases:
    views: Iterable[tuple[list[str], Json]]  # The filters that a case is under, and the case.


Block = Text | Table | Intervals | Examples | Chart | Prompts | Cases


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c)
    )


def head(text: str, room: int) -> str:
    text = text[:room]
    while width(text) > room:
        text = text[:-1]
    return text


def fit(text: str, room: int, right: bool = False) -> str:
    text = visible(one_line(text))
    if width(text) > room:
        text = head(text, room - 3) + "..."
    padding = " " * (room - width(text))
    return padding + text if right else text + padding


def wrap(text: str, indent: str = "", room: int = WIDTH) -> list[str]:
    text, lines, room = visible(one_line(text)), [], room - len(indent)
    while width(text) > room:
        line = head(text, room)
        breaks = [gap.start() for gap in BREAK.finditer(text, 0, len(line) + 2)]
        line = line[: max((at for at in breaks if at <= len(line)), default=len(line))]
        lines.append(indent + line)
        text = text[len(line) :].lstrip()
    return [*lines, indent + text]


def table_lines(table: Table) -> list[str]:
    rows = [table.header, *table.rows]
    columns = zip(*rows, strict=True)
    widths = [max(width(visible(one_line(cell))) for cell in column) for column in columns]
    while sum(widths) + 2 * len(widths) > WIDTH:  # Words give way before figures do.
        words = widths[: table.words]
        widths[widths.index(max(words if max(words) > 10 else widths))] -= 1
    lines = []
    for row in rows:
        # A long text runs on below in its own column: a cut could hide what differs.
        cells = [wrap(cell, room=max(2, room)) for cell, room in zip(row, widths, strict=True)]
        for depth in range(max(map(len, cells))):
            parts = [cell[depth] if depth < len(cell) else "" for cell in cells]
            fitted = (fit(part, widths[i], i >= table.words) for i, part in enumerate(parts))
            lines.append(("  " + "  ".join(fitted)).rstrip())
    return lines


def reach_of(intervals: Intervals) -> float:
    """Half the span of an axis, in round tens of points, that shows every interval."""
    ends = [abs(row[end]) for _, row in intervals.rows for end in ("low", "high")]
    return min(1.0, (int(max(intervals.margin or 0, *ends) * 10) + 1) / 10)


def interval_lines(intervals: Intervals, margin: float) -> list[str]:
    reach, half = reach_of(intervals), 26
    label_room = min(22, max(width(label) for label, _ in intervals.rows))

    def column(value: float) -> int:
        return half + round(value / reach * half)

    lines = []
    for label, row in intervals.rows:
        low, high = column(row["low"]), column(row["high"])
        marks = dict.fromkeys(range(low, high), "=") | {column(-margin): ":", column(margin): ":"}
        marks |= {low: "[", high: "]", half: "|", column(row["difference"]): "o"}
        axis = "".join(marks.get(position, "-") for position in range(2 * half + 1))
        lines.append(f"  {fit(label, label_room)}  {axis}")
    scale = f"{-reach * 100:<+{half}.0f}0{reach * 100:>+{half}.0f}"
    legend = f"o estimate   [=] interval   : margin of {margin * 100:g} points"
    return [*lines, *(" " * (label_room + 4) + line for line in (scale, legend))]


def as_terminal(blocks: Iterable[Block], colour: bool) -> Iterator[str]:
    gap = ""
    for block in blocks:
        match block:
            case Text(text, tone, advice):
                lines = wrap(text) + (wrap(advice) if advice else [])
                if colour and tone in COLOURS:
                    lines = [f"\x1b[{COLOURS[tone]}m{line}\x1b[0m" for line in lines]
            case Table():
                lines = table_lines(block)
            case Intervals(rows, margin) if rows and margin is not None:
                lines = interval_lines(block, margin)
            case Examples(heading, items) if items:
                lines = wrap(heading + ":")
                for title, texts in items:
                    room = min(20, max(width(label) for label, _ in texts) + 1)
                    lines += wrap(one_line(title, 150), "  ")
                    for label, text in texts:
                        lines.append(
                            f"    {fit(label + ':', room)} {fit(text, 75 - room)}".rstrip()
                        )
            case _:
                continue
        yield gap + "\n".join(lines) + "\n"
        gap = "" if isinstance(block, Text) and block.tone == "heading" else "\n"


def escape_markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", visible(one_line(text)))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # At the start of a line these open a heading, a list or a rule.
    text = re.sub(r"^(\d*)(#|[-+](?![\d.])|[.)](?= ))", r"\1\\\2", text)
    # GitHub makes links and mentions even of escaped text; a zero-width space stops it.
    return re.sub(r"@(?=\w)|#(?=\d)|:(?=//)|www(?=\.)", r"\g<0>&#8203;", text)


def as_markdown(blocks: Iterable[Block]) -> Iterator[str]:
    def row(cells: Iterable[str]) -> str:
        return "| " + " | ".join(map(escape_markdown, cells)) + " |"

    size = 0
    for block in blocks:
        match block:
            case Text(text, tone, advice):
                text = escape_markdown(f"{text} {advice}")
                styles = {"heading": f"#### {text}", "warning": f"> {text}"}
                lines = [f"**{text}**" if tone in VERDICT_TONES else styles.get(tone, text)]
            case Table(header, rows, words):
                rule = "|" + "---|" * words + "--:|" * (len(header) - words)
                lines = [row(header), rule, *map(row, rows)]
            case Intervals(rows, margin) if rows and margin is not None:
                plain = [(re.sub(r"[^\w .,@-]", "?", label), figures) for label, figures in rows]
                lines = ["```text", *interval_lines(Intervals(plain, margin), margin), "```"]
            case Examples(heading, items) if items:
                lines = [f"#### {escape_markdown(heading)}", ""]
                for title, texts in items:
                    lines.append(f"- {escape_markdown(one_line(title, 300))}")
                    lines += [
                        f"  - {escape_markdown(one_line(f'{a}: {b}', 300))}" for a, b in texts
                    ]
            case _:
                continue
        text = "\n".join(lines) + "\n\n"
        size += len(text.encode())
        if size > MARKDOWN_BYTES:
            yield "The rest would not fit in a comment. `--format html` has it all.\n"
            return
        yield text
