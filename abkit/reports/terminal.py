"""The parts of a report as lines of 80 columns."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from abkit.console import visible
from abkit.reports.document import Block, Examples, Intervals, Table, Text
from abkit.text import one_line

WIDTH = 80
COLOURS = {"good": "1;32", "bad": "1;31", "undecided": "1;33", "warning": "33"}
COLOURS |= {"heading": "1", "title": "1"}
BREAK = re.compile("(?<![<=]) (?![<=])")  # Not inside "p < 0.001".


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    shown = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in shown)


def head(text: str, room: int) -> str:
    text = text[:room]
    while text and width(text) > room:
        text = text[:-1]
    return text


def fit(text: str, room: int, right: bool = False) -> str:
    """A text that is too long keeps its end too, since that is where an answer is."""
    text = visible(one_line(text))
    if width(text) > room:
        text = head(text, room // 2 - 2) + "..." + head(text[::-1], (room - 1) // 2)[::-1]
    padding = " " * (room - width(text))
    return padding + text if right else text + padding


def wrap(text: str, indent: str = "", room: int = WIDTH) -> list[str]:
    text, lines, room = visible(one_line(text)), [], room - len(indent)
    while width(text) > room:
        line = head(text, room)
        breaks = [gap.start() for gap in BREAK.finditer(text, 0, len(line) + 2)]
        path = room == WIDTH and re.match(r"[!-~]*/[!-~]*", text)  # Whole, to be copied.
        last = max(len(line), path.end() if path else 0)
        line = text[: max((at for at in breaks if at <= len(line)), default=last)]
        lines.append(indent + line)
        text = text[len(line) :].lstrip()
    return [*lines, indent + text] if text or not lines else lines


def table_lines(table: Table) -> list[str]:
    """Words wrap between words. If the table is still too wide, its last columns go below."""
    rows = [[visible(one_line(cell)) for cell in row] for row in [table.header, *table.rows]]
    widths, least = list[int](), list[int]()
    for number, column in enumerate(zip(*rows, strict=True)):
        wrapping = column if number < table.words else column[:1]
        parts = [word for cell in wrapping for word in BREAK.split(cell)]
        parts += column[len(wrapping) :]
        most = WIDTH - 4 - least[0] if least else WIDTH - 20
        widths.append(max(2, *map(width, column)))
        least.append(min(most, max(min(10, widths[-1]), *map(width, parts))))
    shown = len(widths)
    while sum(least[:shown]) + 2 * shown > WIDTH:
        shown -= 1
    while sum(widths[:shown]) + 2 * shown > WIDTH:
        widths[max(range(shown), key=lambda n: widths[n] - least[n])] -= 1
    lines = []
    for row in rows:
        cells = [wrap(cell, room=room) for cell, room in zip(row, widths[:shown], strict=False)]
        for depth in range(max(map(len, cells))):
            parts = [cell[depth] if depth < len(cell) else "" for cell in cells]
            fitted = (fit(part, widths[i], i >= table.words) for i, part in enumerate(parts))
            lines.append(("  " + "  ".join(fitted)).rstrip())
    if shown == len(widths):
        return lines
    header, *rest = ([row[0], *row[shown:]] for row in rows)
    return [*lines, "", *table_lines(Table(header, rest, max(1, table.words - shown + 1)))]


def interval_lines(intervals: Intervals, margin: float) -> list[str]:
    reach, half = intervals.reach, 26
    label_room = min(22, max(width(bar.label) for bar in intervals.bars))

    def column(value: float) -> int:
        return half + round(value / reach * half)

    lines: list[str] = []
    for bar in intervals.bars:
        low, high, label = column(bar.low), column(bar.high), bar.label
        marks = dict.fromkeys(range(low, high), "=") | {column(-margin): ":", column(margin): ":"}
        marks |= {low: "[", high: "]", half: "|", column(bar.value): "o"}
        axis = "".join(marks.get(position, "-") for position in range(2 * half + 1))
        if width(label) > label_room:
            lines, label = lines + wrap(label, "  "), ""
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
                    fitted = (f"    {fit(f'{a}:', room)} {fit(b, 75 - room)}" for a, b in texts)
                    lines += map(str.rstrip, fitted)
            case _:
                continue
        yield gap + "\n".join(lines) + "\n"
        gap = "" if isinstance(block, Text) and block.tone == "heading" else "\n"
