"""Every case with its replies, to filter, search and print."""

import json
from collections.abc import Iterator
from functools import partial

from abkit.analysis.examples import CaseView, ReplyView, case_view
from abkit.reports.markup import escape
from abkit.scoring.score import Outcome
from abkit.scoring.scorers import LABEL
from abkit.scoring.table import Scorecard
from abkit.text import as_text, is_blank, plain_name

PAGE = 50  # Cases shown at a time; a browser lays out only these.
START, END = 400, 600  # Characters of a long text that show before it is opened.
STANDINGS = ("broken", "errors", "fixed", "failed")


def standing(card: Scorecard, n: int) -> dict[str, list[str]]:
    """The filters that a case is under, and the variants that put it there."""
    leads = leads_at(card, n)
    made = {name: column[n] for name, column in card.outcomes.items() if n < len(column)}
    found = {
        "broken": [name for name, lead in leads.items() if lead < 0],
        "errors": [name for name in made if any(o.missing for o in made[name])],
        "fixed": [name for name, lead in leads.items() if lead > 0],
        "failed": [name for name in made if any(o.missing or 0 in marks(o) for o in made[name])],
    }
    return {kind: names for kind, names in found.items() if names}


def leads_at(card: Scorecard, n: int) -> dict[str, float]:
    return {pair[1]: sum(filter(None, card.leads(pair)[n : n + 1])) for pair in card.spec.pairs}


def marks(outcome: Outcome) -> list[float | None]:
    return [outcome.score, *(outcome.checks or {}).values()]


def rank(card: Scorecard, n: int) -> tuple[int, float]:
    """Regressions come first, and the worst of them first of all."""
    first = min(map(STANDINGS.index, standing(card, n)), default=len(STANDINGS))
    return first, min(leads_at(card, n).values(), default=0)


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


def reply_html(reply: ReplyView, card: Scorecard) -> str:
    score, failed = reply.score, [name for name, value in reply.checks.items() if value == 0]
    tone = "undecided" if score is None else {0.0: "bad", 1.0: "good"}.get(score, "")
    facts = "no score" if score is None else f"score {score:.3g}"
    if card.marking.name == LABEL and score is not None:
        right = {1.0: " and right", 0.0: " but wrong", None: ""}[reply.checks.get("accuracy")]
        facts = f"valid{right}" if score else "invalid"
    elif card.relative and score is not None:
        facts = "preferred" if score > 0.5 else "not preferred" if score < 0.5 else "level"
    elif failed:
        facts += f", fails {', '.join(failed)}"
    facts += "" if reply.status in ("ok", "scored") else f", {reply.status.replace('_', ' ')}"
    tone = "undecided" if failed and tone == "good" else tone
    error = f'<p class="aside">{escape(reply.error)}</p>' if reply.error else ""
    text = users_text(reply.text, tone) if reply.text else ""
    return f"<small>{escape(facts)}</small>{text}{error}"


def tags_of(card: Scorecard, view: CaseView, n: int) -> list[str]:
    """What a case is looked up by: its title, its label, its group and the checks that it fails."""
    tags = [*card.answers_by_case(card.spec.variants[0].json_key)[n]] if card.marking.labels else []
    tags += [as_text(card.cases[n].get(card.rules.by))] if card.rules.by else []
    checks = (r.checks.items() for replies in view.replies.values() for r in replies)
    failed = (name for marks in checks for name, score in marks if score is not None and score < 1)
    return list(dict.fromkeys([view.title, *tags, *failed]))


def case_html(card: Scorecard, n: int, hidden: bool) -> Iterator[str]:
    view, under, answers = case_view(card, n), standing(card, n), plain_name(card.marking.expected)
    yield f'<article class="{" ".join(under)}"'
    for kind, names in under.items():
        yield f' data-{kind}="{" ".join(str(card.spec.names.index(name)) for name in names)}"'
    tags = escape(json.dumps(tags_of(card, view, n)))
    yield f' data-tags="{tags}" tabindex="-1"{" hidden" if hidden else ""}>'
    title = f'<span class="text">{escape(view.title)}</span>'
    moves = [f"{k} by {', '.join(under[k])}" for k in ("broken", "fixed") if k in under]
    yield f"<small>{' &#183; '.join([title, *map(escape, moves)])}</small><dl>"
    for name in sorted(view.fields, key=lambda name: plain_name(name) == answers):
        if plain_name(name) != "id" and not is_blank(view.fields[name]):
            yield f"<dt>{escape(name)}</dt><dd>{users_text(view.fields[name])}</dd>"
    yield '</dl><div class="side">'
    for name, replies in view.replies.items():
        yield f"<div><b>{escape(name)}</b> {''.join(reply_html(r, card) for r in replies)}</div>"
    yield "</div></article>\n"


def cases_html(card: Scorecard) -> Iterator[str]:
    yield '<h2>Cases</h2><p class="aside">Regressions come first. Broken and fixed are against the '
    yield "baseline; failed means that a reply or one of its checks scored 0 or has no score; "
    yield 'errors have no score.</p><div class="controls">'
    yield from (f'<button data-filter="{name}">{name}</button>' for name in ("all", *STANDINGS))
    yield '<select id="variant" autocomplete="off" aria-label="Variant">'
    for n, name in [("", "any variant"), *enumerate(card.spec.names)]:
        yield f'<option value="{n}">{escape(name)}</option>'
    yield '</select><input id="search" type="search" placeholder="Search" aria-label="Search the '
    yield 'cases" autocomplete="off"><p id="shown" class="aside" role="status"></p></div>'
    for number, n in enumerate(sorted(range(card.length), key=partial(rank, card))):
        yield "".join(case_html(card, n, hidden=number >= PAGE))
    yield f'<button id="more" data-page="{PAGE}">Show more</button>'
