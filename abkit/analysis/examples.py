"""Single cases with their replies, read back from the log for people to look at."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from abkit.inputs.cases import Case
from abkit.jsondata import Private, Record
from abkit.scoring.score import OTHERS, Checks
from abkit.scoring.table import Scorecard, known_mean, primary
from abkit.scoring.thinking import calls_as_text, without_thinking
from abkit.text import as_text, is_blank


class ReplyView(Record):
    """A reply as it came, with its scores."""

    text: str
    score: float | None
    status: str
    error: str | None
    checks: Checks


class CaseView(Record):
    """A case with every reply to it."""

    id: str
    fields: Mapping[str, Any]
    input: str
    expected: Any
    scores: dict[str, float | None]
    best: str | None
    replies: dict[str, list[ReplyView]]
    title: Private[str]


class Example(Record):
    """A case with one reply of each variant."""

    id: str
    input: str
    expected: Any
    replies: dict[str, ReplyView]
    title: Private[str]


def case_input(case: Case, column: str) -> str:
    return " | ".join(as_text(v) for v in case.without(["id", column]).values() if not is_blank(v))


def case_view(card: Scorecard, n: int, *only: str) -> CaseView:
    case, column = card.cases[n], card.marking.expected
    columns = {name: made for name, made in card.outcomes.items() if name in only or not only}
    reached = {name: made[n] for name, made in columns.items() if n < len(made) and made[n]}
    replies: dict[str, list[ReplyView]] = {name: [] for name in reached}
    for name, outcomes in reached.items():
        for key, o in zip(card.spec.keys[name][n], outcomes, strict=True):
            reply = card.store.reply(key)
            text = "\n".join(filter(None, [reply.text, calls_as_text(reply)]))
            checks = {check: score for check, score in (o.checks or {}).items() if check != OTHERS}
            replies[name].append(ReplyView(text, o.score, o.status, o.error, checks))
    scores = {name: known_mean(primary(outcomes)) for name, outcomes in reached.items()}
    top = max((score for score in scores.values() if score is not None), default=None)
    leaders = [name for name, score in scores.items() if score == top]
    best = leaders[0] if len(leaders) == 1 and None not in scores.values() else None
    shown = (case_input(case, column), case.get(column))
    return CaseView(case.id, case.fields, *shown, scores, best, replies, case.title)


def example(card: Scorecard, n: int, loser: str, winner: str) -> Example:
    """With repeats, show the two replies that differ most."""
    view = case_view(card, n, loser, winner)
    picked = {winner: max(view.replies[winner], key=lambda reply: reply.score or 0)}
    picked[loser] = min(view.replies[loser], key=lambda reply: reply.score or 0)
    shown = {name: picked[name] for name in view.replies}
    replies = {name: replace(r, text=without_thinking(r.text)) for name, r in shown.items()}
    return Example(view.id, view.input, view.expected, replies, view.title)
