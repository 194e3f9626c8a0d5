"""Every case with its replies, to filter, search and print."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from abkit.analysis.examples import CaseView, ReplyView, case_view
from abkit.analysis.failures import Failures
from abkit.analysis.leads import Leads, leads_of
from abkit.inputs.marking import VALID_LABEL
from abkit.models.reply import Kind
from abkit.reports.markup import escape
from abkit.scoring.score import Score
from abkit.scoring.table import ScoreTable
from abkit.text import as_text, is_blank, one_line, plain_name

T = TypeVar("T")
PAGE = 50  # Cases shown at a time; a browser lays out only these.
START, END = 400, 600  # Characters of a long text that show before it is opened.
FILTERS = ("broken", "errors", "fixed", "failed")
GUIDE = (
    "Regressions come first. Broken and fixed are against the baseline; failed means that a reply "
    "or one of its checks scored 0 or has no score; errors have no score."
)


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
    """Of the variants that reached this case."""
    return {name: column[position] for name, column in columns.items() if position < len(column)}


def has_failed(score: Score) -> bool:
    return score.missing or 0 in (score.value, *(score.checks or {}).values())


def users_text(value: object, tone: str = "") -> str:
    """All of it is there to search and to print. On screen, a long one folds its middle away."""
    text = as_text(value)
    shown = escape(text)
    if (folded := len(text) - START - END) > 200:
        more = f"{folded:,} more characters"
        opener = f'<button class="unfold" data-more="{more}" aria-label="Show all"></button>'
        middle = f'<span class="middle">{escape(text[START:-END])}</span>'
        shown = escape(text[:START]) + opener + middle + escape(text[-END:])
    return f'<pre class="text {tone}" dir="auto">\n{shown}</pre>'


@dataclass(frozen=True)
class MarkedReply:
    """A reply, with why it failed."""

    reply: ReplyView
    failures: list[str]
    is_cut_off: bool


def marked_replies(failures: Failures, view: CaseView, position: int) -> list[MarkedReply]:
    marked = []
    scores = failures.table.columns[failures.name][position]
    for reply, score in zip(view.replies[failures.name], scores, strict=True):
        kinds = [] if failures.table.relative else failures.kinds_of(score, position)
        marked.append(MarkedReply(reply, kinds, score.kind == Kind.CUT_OFF))
    return marked


def reply_html(marked: MarkedReply, table: ScoreTable) -> str:
    reply = marked.reply
    status = None if reply.status in ("ok", "scored") else reply.status.replace("_", " ")
    causes = marked.failures or [status or ""]
    notes = [*causes, "cut off" if marked.is_cut_off else None]
    facts = escape(mark_in_words(reply, table))
    for words in dict.fromkeys(filter(None, notes)):
        facts += f', <span class="text">{escape(words)}</span>'
    text = users_text(reply.text, tone_of(reply)) if reply.text else ""
    after = [f"Read as: {one_line(reply.read, 200)}" if reply.read else None, reply.error]
    asides = "".join(f'<p class="aside text">{escape(line)}</p>' for line in after if line)
    return f"<small>{facts}</small>{text}{asides}"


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


def tags_of(table: ScoreTable, view: CaseView, position: int) -> list[str]:
    """What a case is looked up by: its title, its label, its group and the checks that it fails."""
    tags = [view.case.title]
    if table.marking.labels:
        tags += table.answers(position, table.experiment.variants[0].json_key)
    if table.rules.by:
        tags.append(as_text(view.case.get(table.rules.by)))
    for replies in view.replies.values():
        for reply in replies:
            tags += [name for name, value in reply.checks.items() if value not in (None, 1)]
    return list(dict.fromkeys(tags))


def case_html(
    table: ScoreTable, standing: Standing, failures: dict[str, Failures], hidden: bool
) -> Iterator[str]:
    view, under = case_view(table, standing.position), standing.under
    marked = {
        name: marked_replies(failures[name], view, standing.position) for name in view.replies
    }
    kinds = [kind for some in marked.values() for one in some for kind in one.failures]
    yield f'<article class="{" ".join(under)}"'
    for kind, names in under.items():
        numbers = " ".join(str(table.experiment.names.index(name)) for name in names)
        yield f' data-{kind}="{numbers}"'
    tags = escape(json.dumps([*tags_of(table, view, standing.position), *kinds]))
    yield f' data-tags="{tags}" tabindex="-1"{" hidden" if hidden else ""}>'
    title = f'<span class="text">{escape(view.case.title)}</span>'
    moves = [f"{kind} by {', '.join(under[kind])}" for kind in ("broken", "fixed") if kind in under]
    yield f"<small>{' &#183; '.join([title, *map(escape, moves)])}</small>"
    yield from fields_html(view, plain_name(table.marking.expected))
    yield '<div class="side">'
    for name, replies in marked.items():
        yield f"<div><b>{escape(name)}</b> {''.join(reply_html(r, table) for r in replies)}</div>"
    yield "</div></article>\n"


def fields_html(view: CaseView, answers: str) -> Iterator[str]:
    """The answer comes last."""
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
    """The last part of a page."""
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
