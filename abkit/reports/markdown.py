"""The parts of a report as Markdown in which users' and models' text stays text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from abkit.console import visible
from abkit.reports.document import VERDICT_TONES, Block, Examples, Intervals, Table, Text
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
    def row(cells: Iterable[str]) -> str:
        return "| " + " | ".join(map(escape_markdown, cells)) + " |"

    size = 0
    for block in blocks:
        match block:
            case Text(_, tone, advice):
                text = escape_markdown(f"{block.opening} {advice}")
                styles = {"title": f"### {text}", "heading": f"#### {text}", "warning": f"> {text}"}
                lines = [f"**{text}**" if tone in VERDICT_TONES else styles.get(tone, text)]
            case Table(header, rows, words):
                rule = "|" + "---|" * words + "--:|" * (len(header) - words)
                lines = [row(header), rule, *map(row, rows)]
            case Intervals(rows, margin) if rows and margin is not None:
                plain = [replace(bar, label=re.sub(r"[^\w .,@-]", "?", bar.label)) for bar in rows]
                lines = ["```text", *interval_lines(Intervals(plain, margin), margin), "```"]
            case Examples(heading, items) if items:
                lines = [f"#### {escape_markdown(heading)}", ""]
                for title, texts in items:
                    lines.append(f"- {escape_markdown(one_line(title, 300))}")
                    lines += [f"  - {escape_markdown(fit(f'{a}: {b}', 300))}" for a, b in texts]
            case _:
                continue
        text = "\n".join(lines) + "\n\n"
        size += len(text.encode())
        if size > MARKDOWN_BYTES:
            yield "The rest would not fit in a comment. `--format html` has it all.\n"
            return
        yield text
