"""The parts of a report as an HTML page."""

import difflib
import re
from collections.abc import Iterable, Iterator

from abkit.analysis.views import STANDINGS, CaseView, ReplyView
from abkit.base.text import as_text, is_blank, plain_name
from abkit.extras.pages.markup import document, escape
from abkit.extras.pages.plots import chart_html, intervals_html
from abkit.reports.document import (
    VERDICT_TONES,
    Block,
    Cases,
    Chart,
    Intervals,
    Prompts,
    Table,
    Text,
)

PAGE = 50  # Cases shown at a time; a browser lays out only these.
START, END = 400, 600  # Characters of a long text that show before it is opened.


def as_html(blocks: Iterable[Block]) -> Iterator[str]:
    parts = list(blocks)
    titles = (part.text for part in parts if isinstance(part, Text) and part.tone == "title")
    body = (text for part in parts for text in block_html(part))
    return document(next(titles, "prompt-ab report"), body, "page.js")


def block_html(block: Block) -> Iterable[str]:
    match block:
        case Text(text, "heading"):
            return [f"<h2>{escape(text)}</h2>"]
        case Text(text, tone, advice) if tone != "title":
            words = "<br>".join(map(escape, filter(None, (text, advice))))
            words = re.sub(r"\bp (&lt;|=) \d\.\d+", r'<span class="p">\g<0></span>', words)
            return [f'<p class="{"verdict " * (tone in VERDICT_TONES)}{tone}">{words}</p>']
        case Table():
            return [table_html(block)]
        case Intervals(bars) if bars:
            return [intervals_html(block)]
        case Chart(series=series) if any(points for _, points in series):
            return [chart_html(block)]
        case Prompts():
            return prompts_html(block)
        case Cases():
            return cases_html(block)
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
    return (
        f'<div class="scroll"><table><thead>{row("th", table.header)}</thead>{body}</table></div>'
    )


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


def prompts_html(prompts: Prompts) -> Iterator[str]:
    (first, original), *others = prompts.texts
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


def users_text(value: object, tone: str = "") -> str:
    """All of it is there to search and to print. On screen, a long one folds its middle away."""
    text = as_text(value)
    shown = escape(text)
    if (folded := len(text) - START - END) > 200:
        opener = (
            f'<button class="unfold" data-more="{folded:,} more characters" aria-label="Show '
            'all"></button>'
        )
        middle = f'<span class="middle">{escape(text[START:-END])}</span>'
        shown = escape(text[:START]) + opener + middle + escape(text[-END:])
    return f'<pre class="text {tone}" dir="auto">\n{shown}</pre>'


def reply_html(reply: ReplyView, scores: str) -> str:
    score, failed = reply.score, [name for name, value in reply.checks.items() if value == 0]
    tone = "undecided" if score is None else {0.0: "bad", 1.0: "good"}.get(score, "")
    facts = "no score" if score is None else f"score {score:.3g}"
    if scores == "validity" and score is not None:
        right = {1.0: " and right", 0.0: " but wrong"}.get(
            reply.checks.get("accuracy", -1) or 0, ""
        )
        facts = f"valid{right}" if score else "invalid"
    elif scores == "preference" and score is not None:
        facts = "preferred" if score > 0.5 else "not preferred" if score < 0.5 else "level"
    elif failed:
        facts += f", fails {', '.join(failed)}"
    facts += f", {reply.status.replace('_', ' ')}" * (reply.status not in ("ok", "scored"))
    tone = "undecided" if failed and tone == "good" else tone
    error = f'<p class="aside">{escape(reply.error)}</p>' if reply.error else ""
    return (
        f"<small>{escape(facts)}</small>{users_text(reply.text, tone) if reply.text else ''}{error}"
    )


def case_html(view: CaseView, cases: Cases, hidden: bool) -> str:
    columns = sorted(view.fields, key=lambda name: plain_name(name) == plain_name(cases.answers))
    fields = "".join(
        f"<dt>{escape(name)}</dt><dd>{users_text(view.fields[name])}</dd>"
        for name in columns
        if plain_name(name) != "id" and not is_blank(view.fields[name])
    )
    panes = "".join(
        f"<div><b>{escape(name)}</b> {''.join(reply_html(r, cases.scores) for r in replies)}</div>"
        for name, replies in view.replies.items()
    )
    whose = "".join(
        f' data-{kind}="{" ".join(str(cases.variants.index(name)) for name in names)}"'
        for kind, names in view.standing.items()
    )
    title = f'<span class="{"text" * (view.title == view.id)}">{escape(view.title)}</span>'
    standing = [
        f"{kind} by {', '.join(view.standing[kind])}"
        for kind in ("broken", "fixed")
        if kind in view.standing
    ]
    return (
        f'<article class="{" ".join(view.standing)}"{whose} tabindex="-1"{" hidden" * hidden}>'
        f"<small>{' &#183; '.join([title, *map(escape, standing)])}</small>"
        f'<dl>{fields}</dl><div class="side">{panes}</div></article>\n'
    )


def cases_html(cases: Cases) -> Iterator[str]:
    yield (
        '<h2>Cases</h2><p class="aside">Regressions come first. Broken and fixed are against the '
        "baseline; failed means that a reply or one of its checks scored 0 or has no score; errors "
        'have no score.</p><div class="controls">'
    )
    yield from (f'<button data-filter="{name}">{name}</button>' for name in ("all", *STANDINGS))
    options = "".join(
        f'<option value="{n}">{escape(name)}</option>' for n, name in enumerate(cases.variants)
    )
    yield (
        '<select id="variant" aria-label="Variant"><option value="">any '
        f"variant</option>{options}</select>"
        '<input id="search" type="search" placeholder="Search" aria-label="Search the cases">'
        '<p id="shown" class="aside" role="status"></p></div>'
    )
    for number, view in enumerate(cases.views):
        yield case_html(view, cases, hidden=number >= PAGE)
    yield f'<button id="more" data-page="{PAGE}">Show more</button>'
