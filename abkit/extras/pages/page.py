"""The parts of a report as an HTML page."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from abkit.base.text import as_text
from abkit.extras.pages.cases import cases_html
from abkit.extras.pages.markup import asset, document, escape
from abkit.extras.pages.plots import chart_html, costs_html, intervals_html
from abkit.inputs.variants import Variant
from abkit.reports.document import VERDICT_TONES, Appendix, Block, Chart, Intervals, Table, Text


def as_html(blocks: Iterable[Block]) -> Iterator[str]:
    parts = list(blocks)
    titles = (part.text for part in parts if isinstance(part, Text) and part.tone == "title")
    body = (text for part in parts for text in block_html(part))
    return document(next(titles, "prompt-ab report"), body, asset(__package__, "page.js"))


def block_html(block: Block) -> Iterable[str]:
    match block:
        case Text(text, "heading"):
            return [f"<h2>{escape(text)}</h2>"]
        case Text(text, tone, advice) if tone != "title":
            action, held, why = text.partition(". Hold: ")
            words = "<br>".join(map(escape, filter(None, (text, advice))))
            if held:  # Only the action is bold.
                reasons = f"Hold: {escape(why)}<br>{escape(advice)}"
                words = f'{escape(action)}.<br><span class="why">{reasons}</span>'
            words = re.sub(
                r"\bp (&lt;|=) \d\.\d+|(?<= )--[a-z-]{2,22}\b",
                r'<span class="p">\g<0></span>',
                words,
            )
            kind = f"verdict {tone}" if tone in VERDICT_TONES else tone
            return [f'<p class="{kind}">{words}</p>']
        case Table():
            return [table_html(block)]
        case Intervals(bars) if bars:
            return [intervals_html(block)]
        case Chart(series=series) if any(points for _, points in series):
            return [chart_html(block)]
        case Appendix(prompts=prompts, card=card):
            return chain(
                [costs_html(block)], prompts_html(prompts), cases_html(card) if card else ()
            )
    return []


def table_html(table: Table) -> str:
    """Each cell carries its column's name, since on a phone a row becomes a card."""

    def row(tag: str, cells: list[str]) -> str:
        parts = (
            f'<{tag} class="{"figure" * (n >= table.words)}" '
            f'data-name="{escape(name)}">{escape(cell)}</{tag}>'
            for n, (name, cell) in enumerate(zip(table.header, cells, strict=True))
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row("td", cells) for cells in table.rows)
    kind, head = "scroll leads" if table.leads_to_cases else "scroll", row("th", table.header)
    return f'<div class="{kind}"><table><thead>{head}</thead>{body}</table></div>'


def changed_line(sign: str, line: str, other: str) -> str:
    """A line of a diff, with the words marked that the other side lacks."""
    tag, words = "del" if sign == "-" else "ins", re.findall(r"\w+|\W", line)
    matcher = difflib.SequenceMatcher(
        None, words, re.findall(r"\w+|\W", other)[:5000], autojunk=False
    )
    parts = ((change, escape("".join(words[a:b]))) for change, a, b, _, _ in matcher.get_opcodes())
    marked = "".join(
        t if change == "equal" or not t else f"<{tag}>{t}</{tag}>" for change, t in parts
    )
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
        old, new = original.split("\n"), text.split("\n")
        yield f'<b>{escape(name)}</b> <small>changes from {escape(first)}</small><pre class="diff">'
        for change, a, b, c, d in difflib.SequenceMatcher(
            None, old, new, autojunk=False
        ).get_opcodes():
            if change == "equal":
                yield from (f'<span data-sign=" ">{escape(line)}\n</span>' for line in old[a:b])
            else:
                yield from (changed_line("-", line, "\n".join(new[c:d])) for line in old[a:b])
                yield from (changed_line("+", line, "\n".join(old[a:b])) for line in new[c:d])
        yield "</pre>"
