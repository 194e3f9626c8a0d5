"""The parts of a report as an HTML page."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence

from abkit.analysis.holds.hold import Hold
from abkit.inputs.variants import Variant
from abkit.reports.document import (
    VERDICT_TONES,
    Appendix,
    Block,
    Diff,
    Intervals,
    Lines,
    Table,
    Text,
)
from abkit.reports.markup import asset, document, escape
from abkit.reports.page_cases import cases_html
from abkit.reports.plots import intervals_html
from abkit.text import as_text

PRINTED_COLUMNS = 8  # More do not fit on paper, so there too a row becomes a card.
UNBROKEN = r"\bp (&lt;|=) \d\.\d+|(?<= )--[a-z-]{2,22}\b"  # A p-value, or a flag.


def as_html(blocks: Iterable[Block]) -> Iterator[str]:
    parts = list(blocks)
    titles = (part.text for part in parts if isinstance(part, Text) and part.tone == "title")
    body = (text for part in parts for text in block_html(part))
    return document(next(titles, "prompt-ab report"), body, asset("abkit.reports", "page.js"))


def block_html(block: Block) -> Iterator[str]:
    match block:
        case Text(text, "heading"):
            yield f"<h2>{escape(text)}</h2>"
        case Text(_, tone) if tone != "title":
            yield paragraph_html(block)
        case Lines(lines, command) if lines:
            yield f"<p>{'<br>'.join(map(escape, lines))}</p>"
            yield f"<pre>{escape(command)}</pre>" if command else ""
        case Diff():
            yield from diff_html(block)
        case Hold():
            yield from hold_html(block)
        case Table():
            yield from table_html(block)
        case Intervals(bars) if bars:
            yield from intervals_html(block)
        case Appendix(prompts=prompts, table=table):
            yield from prompts_html(prompts)
            if table:
                yield from cases_html(table)


def paragraph_html(block: Text) -> str:
    words = "<br>".join(escape(part) for part in (block.text, block.advice) if part)
    words = re.sub(UNBROKEN, r'<span class="p">\g<0></span>', words)
    kind = f"verdict {block.tone}" if block.tone in VERDICT_TONES else block.tone
    return f'<p class="{kind}">{words}</p>'


def hold_html(hold: Hold) -> Iterator[str]:
    yield f'<div class="warning"><b>Hold: {escape(hold.question)}</b>'
    yield f"<p>{escape(hold.facts)}</p><ul>"
    for answer in hold.answers:
        flag = f"<br><code>{escape(answer.flag)}</code>" if answer.flag else ""
        yield f"<li>{escape(answer.lead_in)}{flag}</li>"
    yield "</ul></div>"


def diff_html(diff: Diff) -> Iterator[str]:
    yield f'<h2>{escape(diff.heading)}</h2><pre class="edits">'
    for change in diff.changes:
        if not change.label:
            yield escape(change.new)
            continue
        yield f"<del>{escape(change.old)}</del><ins>{escape(change.new)}</ins>"
        yield f' <mark class="{change.tone}">{escape(change.label)}</mark>'
    yield "</pre>"


def table_html(table: Table) -> Iterator[str]:
    """Each cell carries its column's name, since on a phone a row becomes a card."""
    classes = "scroll leads" if table.leads_to_cases else "scroll"
    if len(table.header) > PRINTED_COLUMNS:
        classes += " wide"
    yield f'<div class="{classes}"><table><thead>'
    for tag, cells in [("th", table.header), *(("td", row) for row in table.rows)]:
        yield "<tr>"
        for n, (name, cell) in enumerate(zip(table.header, cells, strict=True)):
            kind = "figure" if n >= table.words else ""
            yield f'<{tag} class="{kind}" data-name="{escape(name)}">{escape(cell)}</{tag}>'
        yield "</tr></thead>" if tag == "th" else "</tr>"
    yield "</table></div>"


def runs_of(old: list[str], new: list[str]) -> Iterator[tuple[bool, list[str], list[str]]]:
    """Runs of lines or words: whether each is the same, and what each side has."""
    for change, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        yield change == "equal", old[a:b], new[c:d]


def changed_line(sign: str, line: str, other: list[str]) -> str:
    """A line of a diff, with the words marked that the other side lacks."""
    tag, others = "del" if sign == "-" else "ins", re.findall(r"\w+|\W", "\n".join(other))[:5000]
    runs = runs_of(re.findall(r"\w+|\W", line), others)
    parts = ((same, escape("".join(words))) for same, words, _ in runs if words)
    marked = "".join(text if same else f"<{tag}>{text}</{tag}>" for same, text in parts)
    return f'<span class="{tag}" data-sign="{sign}">{marked or f"<{tag}>&#182;</{tag}>"}\n</span>'


def whole_prompt(variant: Variant) -> str:
    other = (item for item in variant.settings().items() if item[0] != "template")
    return "\n".join([variant.template, "", *(f"{k} = {as_text(v)}" for k, v in other)]).strip()


def prompts_html(variants: Sequence[Variant]) -> Iterator[str]:
    if not any(variant.template or variant.code for variant in variants):
        return
    (first, original), *others = [(variant.name, whole_prompt(variant)) for variant in variants]
    yield f"<h2>Prompts</h2><b>{escape(first)}</b><pre>\n{escape(original)}</pre>"
    for name, text in others:
        yield f'<b>{escape(name)}</b> <small>runs_of from {escape(first)}</small><pre class="diff">'
        for same, old, new in runs_of(original.split("\n"), text.split("\n")):
            if same:
                yield from (f'<span data-sign=" ">{escape(line)}\n</span>' for line in old)
            else:
                yield from (changed_line("-", line, new) for line in old)
                yield from (changed_line("+", line, old) for line in new)
        yield "</pre>"
