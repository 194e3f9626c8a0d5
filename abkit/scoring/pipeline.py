"""From a reply to its score: the scorers of a blend, the checks, and the other readings."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from abkit.inputs.marking import OPINIONS, CheckSpec
from abkit.jsondata import unpacked
from abkit.models.loading import Function
from abkit.models.reply import NO_REPLY, Kind
from abkit.schema import fits
from abkit.scoring.answer import AnswerKey
from abkit.scoring.compare import ANY_JSON, COMPARERS
from abkit.scoring.expected import answers_of, expected_in, few_labels
from abkit.scoring.lists import are_tags, gives_every_item, listed_items
from abkit.scoring.own_scorer import OwnScorer
from abkit.scoring.reader import Reader
from abkit.scoring.score import (
    ALL_ITEMS,
    ANY_ITEM,
    BY_ANSWER,
    OTHERS,
    Attempt,
    Mark,
    Marker,
    Score,
    score_of,
)
from abkit.scoring.scorers import AnswerScorer, built_in
from abkit.scoring.thinking import REFUSAL, SCORABLE, calls_as_text, readable

UNSCORED = Mark(None, checks={OTHERS: None})


class Scorer:
    """Loads no code and calls no model by itself, since its settings may be a stranger's log.

    `functions` are the user's own scorers, and `judge` marks for the scorers that are opinions.
    """

    def __init__(
        self,
        reader: Reader,
        functions: Mapping[str, Function] | None = None,
        judge: Marker | None = None,
    ) -> None:
        self.reader = reader
        self.marking = marking = reader.marking
        self.functions = functions or {}
        self.judge = judge
        self.key = self.key_for(None, marking.lists)
        self.key = replace(self.key, labels=tuple(marking.labels or ()))
        self.parts = self.markers(marking.scorers, self.key, marking.lists)
        self.checks = {
            name: self.marker(check.score, self.key_for(check, marking.lists), marking.lists)
            for name, check in marking.checks.items()
        }
        self.by_answer = AnswerScorer("answer", self.key, marking.lists)
        # Until --lists says what a list of answers means, each meaning is scored too.
        self.meanings = {}
        if marking.lists is None and set(marking.scorers) & {*COMPARERS, "answer"}:
            self.meanings[ALL_ITEMS] = self.markers(
                marking.scorers, self.key_for(None, "all"), "all"
            )
            if self.key.has_tags:
                self.meanings[ANY_ITEM] = self.markers(marking.scorers, self.key, "any")

    def marker(self, name: str, key: AnswerKey, lists: str | None) -> Marker:
        if name in OPINIONS and self.judge:
            return self.judge
        own = OwnScorer(name, self.functions.get(name), self.reader.store)
        return built_in(name, key, lists) or own

    def markers(self, names: list[str], key: AnswerKey, lists: str | None) -> list[Marker]:
        return [self.marker(name, key, lists) for name in names]

    def key_for(self, check: CheckSpec | None, lists: str | None) -> AnswerKey:
        """Gather all the answers that a check, or else the score, compares replies with."""
        cases, variants = self.reader.experiment.cases, self.reader.experiment.variants
        fields = (self.marking.narrowing(check, variant)[1] for variant in variants)
        field = next(filter(None, fields), None)
        column = (check.expected if check else None) or self.marking.expected
        cells = [expected_in(case, column, field) for case in cases]
        return AnswerKey(
            answers=[answer for cell in cells for answer in answers_of(cell)],
            labels=tuple(few_labels(cases, column, field, lists) or ()),
            has_tags=are_tags(cells),
        )

    def other_marks(self, attempt: Attempt, mark: Mark) -> dict[str, Mark]:
        """Mark the reply under each flag that the user may have meant to give."""
        if not attempt.answer or mark.value is None or attempt.expected is ANY_JSON:
            return {}
        others = {}
        if mark.value == 0 and self.marking.name in ("exact", "loose", "json"):
            other = self.by_answer(attempt)
            if other.value or other.swing:
                others[BY_ANSWER] = other
        if self.meanings and (self.key.has_tags or listed_items(attempt.expected)):
            for flag, parts in self.meanings.items():
                other = self.blended(attempt, parts)
                is_a_list = other.value == 1 and gives_every_item(attempt.answer, attempt.expected)
                if other.value != mark.value or is_a_list:
                    others[flag] = other
        return others

    def score(self, attempt: Attempt) -> Score:
        reply = attempt.reply
        if reply.kind in NO_REPLY:
            return score_of(reply, UNSCORED)
        with self.reader.naming(attempt.case):
            mark = self.with_checks(self.blended(attempt), attempt)
            others = self.other_marks(attempt, mark)
        if mark.problem == "no_answer" and reply.kind not in SCORABLE:  # Its kind says more.
            mark = replace(mark, problem=None)
        text = readable(reply)
        return replace(
            score_of(reply, mark),
            kind=kind_of_reply(attempt, text),
            other_marks=others or None,
            length=len(text),
            start=sys.intern(text[:30]),  # Many replies share theirs.
            said=hash((text, reply.kind, calls_as_text(reply))),
        )

    def blended(self, attempt: Attempt, parts: Sequence[Marker] = ()) -> Mark:
        """Return the primary mark. The parts of a blend are checks too."""
        parts = parts or self.parts
        if len(parts) == 1:
            return parts[0](attempt)
        marks = []
        checks: dict[str, float | None] = {}
        total = swing = 0.0
        for (share, name), marker in zip(self.marking.blend, parts, strict=True):
            key = attempt.variant.json_key
            expected = expected_in(attempt.case, self.marking.expected, key, name)
            mark = marker(replace(attempt, expected=expected))
            marks.append(mark)
            checks |= {name: mark.value, **(mark.checks or {})}
            total += share * (mark.value or 0)
            swing += share * mark.swing
        failed = [mark for mark in marks if mark.value is None]
        worst = max(failed or marks, key=lambda mark: mark.problem is not None)
        calls = [call for mark in marks for call in mark.calls]
        value = None if failed else round(total, 12)
        return Mark(value, worst.problem, worst.error, checks, swing=swing, calls=calls)

    def with_checks(self, mark: Mark, attempt: Attempt) -> Mark:
        for name, check in self.marking.checks.items():
            more = self.checks[name](self.reader.seen_by(check, attempt))
            checks = {**(mark.checks or {}), name: more.value}
            for inner, value in (more.checks or {}).items():
                checks[inner if inner == OTHERS else f"{name}.{inner}"] = value
            calls = [*mark.calls, *more.calls]
            mark = replace(mark, checks=checks, calls=calls, error=mark.error or more.error)
        return mark


def kind_of_reply(attempt: Attempt, text: str) -> Kind:
    """The provider's word for the reply, or where that is OK, what its text shows."""
    if attempt.reply.kind != Kind.OK:
        return attempt.reply.kind
    if attempt.reply.tool_calls:
        return Kind.TOOL_CALL
    if not text:
        return Kind.EMPTY
    if REFUSAL.match(text, 0, 200):
        return Kind.REFUSAL_IN_TEXT
    schema = attempt.variant.schema  # A server enforces only a strict one, if any.
    return Kind.OFF_SCHEMA if schema and not fits(unpacked(text), schema) else Kind.OK
