"""Single cases with their replies, read back from the log for people to look at."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from abkit.analysis.scorecard import Scorecard, known_mean, primary
from abkit.base.records import Private, frozen
from abkit.base.text import as_text, is_blank
from abkit.inputs.cases import Case
from abkit.running.store import Store
from abkit.scoring.outcome import OTHERS, Checks
from abkit.scoring.reading import calls_as_text, without_thinking

STANDINGS = ("broken", "errors", "fixed", "failed")


@frozen
class ReplyView:
    """A reply as it came, with its scores."""

    text: str
    score: float | None
    status: str
    error: str | None
    checks: Checks


@frozen
class CaseView:
    """`standing` names the filters that it is under, and the variants that put it there."""

    id: str
    fields: Mapping[str, Any]
    input: str
    expected: Any
    scores: dict[str, float | None]
    best: str | None
    replies: dict[str, list[ReplyView]]
    title: Private[str]
    standing: Private[Mapping[str, list[str]]]


@frozen
class Example:
    """A case with one reply of each variant."""

    id: str
    input: str
    expected: Any
    replies: dict[str, ReplyView]
    title: Private[str]


def case_input(case: Case, column: str) -> str:
    return " | ".join(as_text(v) for v in case.without(["id", column]).values() if not is_blank(v))


def case_view(card: Scorecard, store: Store, n: int, standing: Mapping[str, list[str]]) -> CaseView:
    case, column = card.cases[n], card.spec.scoring.expected
    reached = {name: made[n] for name, made in card.outcomes.items() if n < len(made) and made[n]}
    replies: dict[str, list[ReplyView]] = {name: [] for name in reached}
    for name, outcomes in reached.items():
        for key, o in zip(card.spec.keys[name][n], outcomes, strict=True):
            text = "\n".join(filter(None, [(reply := store.reply(key)).text, calls_as_text(reply)]))
            checks = {check: score for check, score in (o.checks or {}).items() if check != OTHERS}
            replies[name].append(ReplyView(text, o.score, o.status, o.error, checks))
    scores = {name: known_mean(primary(outcomes)) for name, outcomes in reached.items()}
    top = max((score for score in scores.values() if score is not None), default=None)
    leaders = [name for name, score in scores.items() if score == top]
    best = leaders[0] if len(leaders) == 1 and None not in scores.values() else None
    shown = (case_input(case, column), case.get(column))
    return CaseView(case.id, case.fields, *shown, scores, best, replies, case.title, standing)


def browsable(
    card: Scorecard, store: Store, pairs: Sequence[tuple[str, str]]
) -> Iterator[CaseView]:
    """Every case, regressions first."""

    def standing(n: int) -> tuple[dict[str, list[str]], float]:
        leads = {b: card.difference(a, b, n) for a, b in pairs}
        made = {name: column[n] for name, column in card.outcomes.items() if n < len(column)}
        found = (
            [name for name, lead in leads.items() if lead < 0],
            [name for name in made if None in primary(made[name])],
            [name for name, lead in leads.items() if lead > 0],
            [
                name
                for name in made
                if any(not o.score or 0 in (o.checks or {}).values() for o in made[name])
            ],
        )
        under = {kind: names for kind, names in zip(STANDINGS, found, strict=True) if names}
        return under, min(leads.values(), default=0)

    def rank(n: int) -> tuple[int, float]:
        under, lead = standing(n)
        return min(map(STANDINGS.index, under), default=len(STANDINGS)), lead

    for n in sorted(range(card.length), key=rank):  # Only once a format asks for the cases.
        yield case_view(card, store, n, standing(n)[0])


def example(card: Scorecard, store: Store, n: int, loser: str, winner: str) -> Example:
    """With repeats, show the two replies that differ most."""
    view = case_view(card, store, n, {})
    picked = {winner: max(view.replies[winner], key=lambda reply: reply.score or 0)}
    picked[loser] = min(view.replies[loser], key=lambda reply: reply.score or 0)
    replies = {
        name: replace(picked[name], text=without_thinking(picked[name].text))
        for name in view.replies
        if name in picked
    }
    return Example(view.id, view.input, view.expected, replies, view.title)
