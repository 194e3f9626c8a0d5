"""Write a report's blocks as lines of 80 columns, or as Markdown."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

from abkit.console import visible
from abkit.holds.hold import Hold
from abkit.reports.document import VERDICT_TONES, Block, Examples, Intervals, Lines, Table, Text
from abkit.text import one_line

WIDTH = 80
COLOURS = {"good": "1;32", "bad": "1;31", "undecided": "1;33", "warning": "33"}
COLOURS |= {"heading": "1", "title": "1"}
BREAK = re.compile("(?<![<=]) (?![<=])")  # Not inside "p < 0.001".

MARKDOWN_BYTES = 60_000  # A pull-request comment holds 65,536 characters.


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
    """Shorten or pad a text. A long one keeps its end too, since that is where an answer is."""
    text = visible(one_line(text))
    if width(text) > room:
        start = head(text, room // 2 - 2)
        end = head(text[::-1], (room - 1) // 2)[::-1]
        text = f"{start}...{end}"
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
    """Lay out a table. If it is too wide with its words wrapped, its last columns go below."""
    rows = [[visible(one_line(cell)) for cell in row] for row in [table.header, *table.rows]]
    widths = column_widths(rows, table.words)
    shown = len(widths)
    lines = [line for row in rows for line in row_lines(row[:shown], widths, table.words)]
    if shown == len(table.header):
        return lines
    header, *rest = ([row[0], *row[shown:]] for row in rows)
    return [*lines, "", *table_lines(Table(header, rest, max(1, table.words - shown + 1)))]


def column_widths(rows: list[list[str]], words: int) -> list[int]:
    """Size as many columns as fit. Those with most to spare are narrowed first."""
    widths: list[int] = []
    least: list[int] = []
    for number, column in enumerate(zip(*rows, strict=True)):
        wrapping = column if number < words else column[:1]
        parts = [word for cell in wrapping for word in BREAK.split(cell)]
        parts += column[len(wrapping) :]
        most = WIDTH - 4 - least[0] if least else WIDTH - 20
        widths.append(max(2, *map(width, column)))
        least.append(min(most, max(min(10, widths[-1]), *map(width, parts))))
    while sum(least) + 2 * len(least) > WIDTH:
        del least[-1], widths[-1]
    while sum(widths) + 2 * len(widths) > WIDTH:
        widths[max(range(len(widths)), key=lambda n: widths[n] - least[n])] -= 1
    return widths


def row_lines(row: list[str], widths: list[int], words: int) -> Iterator[str]:
    cells = [wrap(cell, room=room) for cell, room in zip(row, widths, strict=True)]
    for parts in zip_longest(*cells, fillvalue=""):
        fitted = (fit(part, widths[n], right=n >= words) for n, part in enumerate(parts))
        yield ("  " + "  ".join(fitted)).rstrip()


def interval_lines(intervals: Intervals) -> list[str]:
    margin, reach, half = intervals.margin, intervals.reach, 26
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


def hold_lines(hold: Hold) -> list[str]:
    """Lay out a hold. Each flag has a line of its own, so that it can be copied."""
    lines = wrap(f"Hold: {hold.question}") + wrap(hold.facts, "  ")
    for answer in hold.answers:
        first, *rest = wrap(answer.lead_in, "    ")
        lines += ["  - " + first.lstrip(), *rest]
        lines += to_copy(answer.flag, "      ")
    return lines


def to_copy(text: str, indent: str) -> list[str]:
    return [indent + visible(text).replace("\n", "\\n")] if text else []


def example_lines(examples: Examples) -> list[str]:
    lines = wrap(examples.heading + ":")
    for title, texts in examples.items:
        room = min(20, max(width(label) for label, _ in texts) + 1)
        lines += wrap(one_line(title, 150), "  ")
        for label, text in texts:
            lines.append(f"    {fit(label and f'{label}:', room)} {fit(text, 75 - room)}".rstrip())
    return lines


def block_lines(block: Block) -> list[str]:
    """Lay out a block. One that only a page can show has no lines."""
    match block:
        case Text(advice=advice):
            return wrap(block.text) + (wrap(advice) if advice else [])
        case Lines(lines, command):
            return [part for line in lines for part in wrap(line)] + to_copy(command, "  ")
        case Hold():
            return hold_lines(block)
        case Table():
            return table_lines(block)
        case Intervals(bars) if bars:
            return interval_lines(block)
        case Examples(items=items) if items:
            return example_lines(block)
    return []


def as_terminal(blocks: Iterable[Block], colour: bool) -> Iterator[str]:
    """Write the blocks for a terminal, with blank lines between most of them."""
    gap = ""
    for block in blocks:
        lines, tone = block_lines(block), block.tone if isinstance(block, Text) else ""
        if colour and tone in COLOURS:
            lines = [f"\x1b[{COLOURS[tone]}m{line}\x1b[0m" for line in lines]
        if lines:
            yield gap + "\n".join(lines) + "\n"
            gap = "" if tone == "heading" or (tone == "aside" and not gap) else "\n"


def escape_markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", visible(one_line(text)))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # At the start of a line these open a heading, a list or a rule.
    text = re.sub(r"^(\d*)(#|[-+](?![\d.])|[.)](?= ))", r"\1\\\2", text)
    # GitHub makes links and mentions even of escaped text; a zero-width space stops it.
    return re.sub(r"@(?=\w)|#(?=\d)|:(?=//)|www(?=\.)", r"\g<0>&#8203;", text)


def as_markdown(blocks: Iterable[Block]) -> Iterator[str]:
    """Show what comes up to the first table, fold the rest, and stop where a comment is full."""
    size, has_table, is_folded = 0, False, False
    for block in blocks:
        lines = markdown_lines(block)
        if not lines:
            continue
        if has_table and not is_folded:
            is_folded = True
            yield "<details><summary>The full report</summary>\n\n"
        has_table |= isinstance(block, Table)
        text = "\n".join(lines) + "\n\n"
        size += len(text.encode())
        if size > MARKDOWN_BYTES:
            yield "The rest would not fit in a comment. `--format html` has it all.\n\n"
            break
        yield text
    if is_folded:
        yield "</details>\n"


def markdown_lines(block: Block) -> list[str]:
    match block:
        case Text(text, tone, advice):
            text = escape_markdown(f"{text} {advice}")
            styles = {"title": f"### {text}", "heading": f"#### {text}", "warning": f"> {text}"}
            return [f"**{text}**" if tone in VERDICT_TONES else styles.get(tone, text)]
        case Lines(lines, command):
            code = ["", "```text", one_line(visible(command)), "```"] if command else []
            return [f"- {escape_markdown(line)}" for line in lines] + code
        case Hold(_, question, facts, answers):
            items = [f"- {escape_markdown(f'{one.lead_in} {one.flag}')}" for one in answers]
            return [f"**Hold: {escape_markdown(question)}** {escape_markdown(facts)}", "", *items]
        case Table(header, rows, words):
            rule = "|" + "---|" * words + "--:|" * (len(header) - words)
            return [markdown_row(header), rule, *map(markdown_row, rows)]
        case Intervals(bars) if bars:
            plain = [replace(bar, label=re.sub(r"[^\w .,@-]", "?", bar.label)) for bar in bars]
            return ["```text", *interval_lines(replace(block, bars=plain)), "```"]
        case Examples(heading, examples) if examples:
            lines = [f"#### {escape_markdown(heading)}", ""]
            for title, texts in examples:
                lines.append(f"- {escape_markdown(one_line(title, 300))}")
                for text in map(": ".join, texts):
                    lines.append(f"  - {escape_markdown(fit(text.lstrip(': '), 300))}")
            return lines
    return []


def markdown_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(map(escape_markdown, cells)) + " |"
