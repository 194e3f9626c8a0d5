"""The parts of a report as Markdown in which users' and models' text stays text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from abkit.analysis.holds.hold import Hold
from abkit.console import visible
from abkit.reports.document import VERDICT_TONES, Block, Examples, Intervals, Lines, Table, Text
from abkit.reports.terminal import fit, interval_lines
from abkit.text import one_line

MARKDOWN_BYTES = 60_000  # A pull-request comment holds 65,536 characters.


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
        lines = block_lines(block)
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


def block_lines(block: Block) -> list[str]:
    match block:
        case Text():
            return [paragraph(block)]
        case Lines(lines, command):
            code = ["", "```text", one_line(visible(command)), "```"] if command else []
            return [f"- {escape_markdown(line)}" for line in lines] + code
        case Hold():
            return hold_lines(block)
        case Table(header, rows, words):
            rule = "|" + "---|" * words + "--:|" * (len(header) - words)
            return [row(header), rule, *map(row, rows)]
        case Intervals(bars, margin) if bars and margin is not None:
            return drawn(block, margin)
        case Examples():
            return example_lines(block)
    return []


def paragraph(block: Text) -> str:
    text = escape_markdown(f"{block.text} {block.advice}")
    styles = {"title": f"### {text}", "heading": f"#### {text}", "warning": f"> {text}"}
    return f"**{text}**" if block.tone in VERDICT_TONES else styles.get(block.tone, text)


def hold_lines(hold: Hold) -> list[str]:
    lines = [f"**Hold: {escape_markdown(hold.question)}** {escape_markdown(hold.facts)}", ""]
    for answer in hold.answers:
        flag = f"  \n  {escape_markdown(answer.flag)}" if answer.flag else ""
        lines.append(f"- {escape_markdown(answer.lead_in)}{flag}")
    return lines


def row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(map(escape_markdown, cells)) + " |"


def drawn(intervals: Intervals, margin: float) -> list[str]:
    plain = [replace(bar, label=re.sub(r"[^\w .,@-]", "?", bar.label)) for bar in intervals.bars]
    return ["```text", *interval_lines(Intervals(plain, margin), margin), "```"]


def example_lines(examples: Examples) -> list[str]:
    lines = [f"#### {escape_markdown(examples.heading)}", ""] if examples.items else []
    for title, texts in examples.items:
        lines.append(f"- {escape_markdown(one_line(title, 300))}")
        lines += [
            f"  - {escape_markdown(fit(line.lstrip(': '), 300))}" for line in map(": ".join, texts)
        ]
    return lines
