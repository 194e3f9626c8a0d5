"""Write a report's blocks as one HTML page that loads nothing, in which text stays text."""

import base64
import difflib
import hashlib
import html
import pkgutil
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from abkit.analysis.difference import Leads, leads_of
from abkit.analysis.failures import CaseView, Failures, ReplyView, case_view
from abkit.console import visible
from abkit.holds.hold import Hold
from abkit.inputs.options import VALID_LABEL
from abkit.inputs.variants import Variant
from abkit.models.reply import Kind
from abkit.reports.document import (
    TONES,
    VERDICT_TONES,
    Appendix,
    Block,
    Diff,
    Intervals,
    Lines,
    Table,
    Text,
    point_span,
    points,
)
from abkit.scoring.scorers import Score
from abkit.scoring.table import ScoreTable
from abkit.text import as_text, is_blank, one_line, plain_name

# Until this runs, the style hides nothing but the controls.
SCRIPTS_ON = 'document.documentElement.className = "scripts"'

MOST_COLUMNS = 8  # More do not fit on a screen or on paper, so then each row becomes a card.
UNBROKEN = r"\bp (&lt;|=) \d\.\d+|(?<= )--[a-z-]{2,22}\b"  # A p-value, or a flag.

T = TypeVar("T")
PAGE = 50  # Cases shown at a time; a browser lays out only these.
START, END = 400, 600  # Characters of a long text that show before it is opened.
FILTERS = ("broken", "errors", "fixed", "failed")
GUIDE = (
    "Regressions come first. Broken and fixed are against the baseline; failed means that a reply "
    "or one of its checks scored 0 or has no score; errors have no score."
)


def escape(text: str) -> str:
    return html.escape(visible(text))


def asset(package: str, name: str) -> str:
    """Read a page's script or style, with \\n for line ends, which is how a browser hashes it."""
    return (pkgutil.get_data(package, name) or b"").decode().replace("\r\n", "\n")


def document(title: str, body: Iterable[str], script: str) -> Iterator[str]:
    """Wrap a body as a page in which only our own script may run."""
    style = asset("abkit.reports", "page.css")
    hashes = (hashlib.sha256(text.encode()).digest() for text in (SCRIPTS_ON, script))
    allowed = " ".join(f"'sha256-{base64.b64encode(one).decode()}'" for one in hashes)
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src {allowed}"
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style><script>{SCRIPTS_ON}</script>"
        f"</head><body><h1>{escape(title)}</h1>\n"
    )
    yield from body
    yield f"<script>{script}</script></body></html>\n"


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
        if change.label:
            yield marked_words(change.old, change.new)
            yield f' <mark class="{change.tone}">{escape(change.label)}</mark>'
        else:
            yield escape(change.new)
    yield "</pre>"


def table_html(table: Table) -> Iterator[str]:
    """Each cell carries its column's name, since on a phone a row becomes a card."""
    yield f'<div class="scroll{" wide" if len(table.header) > MOST_COLUMNS else ""}"><table>'
    yield f"<thead><tr>{cells_html(table, 'th', list(map(escape, table.header)))}</tr></thead>"
    for number, row in enumerate(table.rows):
        cells = list(map(escape, row))
        if table.cases and table.cases[number]:
            cells[0] = f'<a data-cases="{" ".join(map(str, table.cases[number]))}">{cells[0]}</a>'
        yield '<tr class="bad">' if number in table.alarming else "<tr>"
        yield f"{cells_html(table, 'td', cells)}</tr>"
    yield "</table></div>"


def cells_html(table: Table, tag: str, cells: list[str]) -> str:
    parts = []
    for number, (name, cell) in enumerate(zip(table.header, cells, strict=True)):
        kind = "figure" if number >= table.words else ""
        parts.append(f'<{tag} class="{kind}" data-name="{escape(name)}">{cell}</{tag}>')
    return "".join(parts)


def runs_of(old: list[str], new: list[str]) -> Iterator[tuple[bool, list[str], list[str]]]:
    """Split two texts into runs of lines or words that are the same or differ."""
    for change, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        yield change == "equal", old[a:b], new[c:d]


def marked_words(old: str, new: str) -> str:
    """Write the new text, with the words that it dropped struck out and the added ones marked."""
    parts = []
    for same, before, after in runs_of(*(re.findall(r"\s*\S+|\s+", text) for text in (old, new))):
        was, now = escape("".join(before)), escape("".join(after))
        parts.append(now if same else f"<del>{was}</del><ins>{now}</ins>")
    return "".join(parts)


def whole_prompt(variant: Variant) -> str:
    other = (item for item in variant.settings().items() if item[0] != "template")
    return "\n".join([variant.template, "", *(f"{k} = {as_text(v)}" for k, v in other)]).strip()


def prompts_html(variants: Sequence[Variant]) -> Iterator[str]:
    if not any(variant.template or variant.code for variant in variants):
        return
    (first, original), *others = [(variant.name, whole_prompt(variant)) for variant in variants]
    yield f"<h2>Prompts</h2><b>{escape(first)}</b><pre>\n{escape(original)}</pre>"
    for name, text in others:
        yield f'<b>{escape(name)}</b> <small>changes from {escape(first)}</small><pre class="diff">'
        for same, old, new in runs_of(original.splitlines(True), text.splitlines(True)):
            yield escape("".join(new)) if same else marked_words("".join(old), "".join(new))
        yield "</pre>"


def intervals_html(intervals: Intervals) -> Iterator[str]:
    """Draw the intervals as SVG. It uses percentages, so that it stretches and stays legible."""
    margin, reach = intervals.margin, intervals.reach

    def x(value: float) -> str:
        return f"{(value + reach) / (2 * reach):.2%}"

    backdrop = (
        f'<rect class="band" x="{x(-margin)}" width="{margin / reach:.2%}" height="100%"/>'
        '<line class="zero" x1="50%" x2="50%" y2="100%"/>'
    )
    yield '<figure><div class="plot">'
    for bar in intervals.bars:
        name, tone = escape(bar.label), TONES.get(bar.verdict, "")
        yield (
            f'<span>{name}</span><svg height="34" class="{tone}" role="img"><title>{name}: '
            f"{points(bar.value)}, from {point_span(bar.low, bar.high)}</title>{backdrop}"
            f'<line class="mark" x1="{x(bar.low)}" x2="{x(bar.high)}" y1="50%" y2="50%"/>'
            f'<svg class="dot" x="{x(bar.value)}" y="50%"><circle r="4"/></svg></svg>'
        )
    yield '<span></span><svg height="24">'
    for tick in (-reach, -reach / 2, 0, reach / 2, reach):
        yield f'<text x="{x(tick)}" dy="16" text-anchor="middle">{tick * 100:g}</text>'
    caption = f"Differences in points. The band is the margin of {margin * 100:g} points."
    yield f"</svg></div><figcaption>{caption}</figcaption></figure>"


@dataclass(frozen=True)
class Standing:
    """The filters that a case is under, and the variants that put it there."""

    position: int
    under: dict[str, list[str]]
    worst_lead: float

    @property
    def rank(self) -> tuple[int, float]:
        """Regressions come first, and the worst of them first of all."""
        return min(map(FILTERS.index, self.under), default=len(FILTERS)), self.worst_lead


def standing_of(table: ScoreTable, position: int, all_leads: dict[str, Leads]) -> Standing:
    leads = {name: lead or 0 for name, lead in at(position, all_leads).items()}
    made = at(position, table.columns)
    under = {
        "broken": [name for name, lead in leads.items() if lead < 0],
        "errors": [name for name in made if any(score.missing for score in made[name])],
        "fixed": [name for name, lead in leads.items() if lead > 0],
        "failed": [name for name in made if any(map(has_failed, made[name]))],
    }
    found = {kind: names for kind, names in under.items() if names}
    return Standing(position, found, min(leads.values(), default=0))


def at(position: int, columns: Mapping[str, Sequence[T]]) -> dict[str, T]:
    """Return one case's scores, from each variant that reached it."""
    return {name: column[position] for name, column in columns.items() if position < len(column)}


def has_failed(score: Score) -> bool:
    return score.missing or 0 in (score.value, *(score.checks or {}).values())


def users_text(value: object, tone: str = "") -> str:
    """Show a text whole, to search and to print. On screen, a long one folds its middle."""
    text = as_text(value)
    shown = escape(text)
    if (folded := len(text) - START - END) > 200:
        more = f"{folded:,} more characters"
        opener = f'<button class="unfold" data-more="{more}" aria-label="Show all"></button>'
        middle = f'<span class="middle">{escape(text[START:-END])}</span>'
        shown = escape(text[:START]) + opener + middle + escape(text[-END:])
    return f'<pre class="text {tone}" dir="auto">\n{shown}</pre>'


def replies_html(failures: Failures, view: CaseView, position: int) -> Iterator[str]:
    """Show one variant's replies to a case, each with its score and why it failed."""
    table = failures.table
    scores = table.columns[failures.name][position]
    for reply, score in zip(view.replies[failures.name], scores, strict=True):
        notes = [] if table.relative else failures.kinds_of(score, position)
        if not notes and reply.status not in ("ok", "scored"):
            notes.append(reply.status.replace("_", " "))
        if score.kind == Kind.CUT_OFF and "cut off" not in notes:
            notes.append("cut off")
        yield f"<small>{escape(mark_in_words(reply, table))}"
        yield from (f', <span class="text">{escape(words)}</span>' for words in notes)
        yield f"</small>{users_text(reply.text, tone_of(reply)) if reply.text else ''}"
        after = [reply.read and f"Read as: {one_line(reply.read, 200)}", reply.error]
        yield from (f'<p class="aside text">{escape(line)}</p>' for line in after if line)


def tone_of(reply: ReplyView) -> str:
    if reply.score is None or (reply.score == 1 and 0 in reply.checks.values()):
        return "undecided"
    return {0.0: "bad", 1.0: "good"}.get(reply.score, "")


def mark_in_words(reply: ReplyView, table: ScoreTable) -> str:
    score = reply.score
    if score is not None and table.marking.name == VALID_LABEL:
        right = {1.0: " and right", 0.0: " but wrong", None: ""}[reply.checks.get("accuracy")]
        return f"valid{right}" if score else "invalid"
    if score is not None and table.relative:
        return "level" if score == 0.5 else "preferred" if score > 0.5 else "not preferred"
    words = "no score" if score is None else f"score {score:.3g}"
    failed = [name for name, value in reply.checks.items() if value == 0]
    return f"{words}, fails {', '.join(failed)}" if failed else words


def case_html(
    table: ScoreTable, standing: Standing, failures: dict[str, Failures], hidden: bool
) -> Iterator[str]:
    view, under = case_view(table, standing.position), standing.under
    yield f'<article class="{" ".join(under)}"'
    for kind, names in under.items():
        numbers = " ".join(str(table.experiment.names.index(name)) for name in names)
        yield f' data-{kind}="{numbers}"'
    yield f' data-position="{standing.position}" tabindex="-1"{" hidden" if hidden else ""}>'
    title = f'<span class="text">{escape(view.case.title)}</span>'
    moves = [f"{kind} by {', '.join(under[kind])}" for kind in ("broken", "fixed") if kind in under]
    yield f"<small>{' &#183; '.join([title, *map(escape, moves)])}</small>"
    yield from fields_html(view, plain_name(table.marking.expected))
    yield '<div class="side">'
    for name in view.replies:
        replies = replies_html(failures[name], view, standing.position)
        yield f"<div><b>{escape(name)}</b> {''.join(replies)}</div>"
    yield "</div></article>\n"


def fields_html(view: CaseView, answers: str) -> Iterator[str]:
    """Show a case's fields, with its answer last."""
    fields = view.case.fields
    yield "<dl>"
    for name in sorted(fields, key=lambda name: plain_name(name) == answers):
        if plain_name(name) != "id" and not is_blank(fields[name]):
            yield f"<dt>{escape(name)}</dt><dd>{users_text(fields[name])}</dd>"
    yield "</dl>"


def controls_html(table: ScoreTable) -> Iterator[str]:
    yield '<div class="controls">'
    for name in ("all", *FILTERS):
        yield f'<button data-filter="{name}">{name}</button>'
    yield '<select id="variant" autocomplete="off" aria-label="Variant">'
    for number, name in [("", "any variant"), *enumerate(table.experiment.names)]:
        yield f'<option value="{number}">{escape(name)}</option>'
    yield '</select><input id="search" type="search" placeholder="Search" aria-label="Search the '
    yield 'cases" autocomplete="off"><p id="shown" class="aside" role="status"></p></div>'


def cases_html(table: ScoreTable) -> Iterator[str]:
    """Show every case, with the controls to search and filter them."""
    pattern = table.marking.extract
    reading = f" Replies are read with the pattern {escape(pattern)}." if pattern else ""
    yield f'<h2>Cases</h2><p class="aside">{GUIDE}{reading}</p>'
    failures = {name: Failures(table, name) for name in table.columns}
    yield from controls_html(table)
    leads = {names[1]: leads_of(table, names) for names in table.experiment.pairs}
    standings = [standing_of(table, position, leads) for position in range(table.length)]
    for number, standing in enumerate(sorted(standings, key=lambda one: one.rank)):
        yield "".join(case_html(table, standing, failures, hidden=number >= PAGE))
    yield f'<button id="more" data-page="{PAGE}">Show more</button>'
