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
