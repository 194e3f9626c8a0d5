"""From a reply to its score: the scorers of a blend, the checks, and the other readings."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from abkit.inputs.marking import OPINIONS, CheckSpec
from abkit.jsondata import unpacked
from abkit.models.loading import Function
from abkit.models.reply import NO_REPLY, Kind
from abkit.schema import fits
from abkit.scoring.answer import AnswerKey
from abkit.scoring.compare import AnswerKind, kind_of
from abkit.scoring.expected import answers_of, expected_in, few_labels
from abkit.scoring.own_scorer import OwnScorer
from abkit.scoring.reader import Reader
from abkit.scoring.readings import Readings
from abkit.scoring.score import OTHERS, Attempt, Mark, Marker, Score, score_of
from abkit.scoring.scorers import built_in
from abkit.scoring.thinking import REFUSAL, SCORABLE, calls_as_text, readable
from abkit.text import as_text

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
        self.marking = reader.marking
        self.functions = functions or {}
        self.judge = judge
        keys = {variant.json_key for variant in reader.experiment.variants}
        cells = (
            expected_in(case, self.marking.expected, key)
            for key in keys
            for case in reader.experiment.cases
        )
        self.answers = [answer for cell in cells for answer in answers_of(cell)]
        self.parts = {name: self.marker(name, self.marking.labels) for name in self.marking.scorers}
        self.checks = {}
        for name, check in self.marking.checks.items():
            self.checks[name] = self.marker(check.score, self.labels_for(check))

    def marker(self, name: str, labels: list[str] | None) -> Marker:
        if name in OPINIONS and self.judge:
            return self.judge
        own = OwnScorer(name, self.functions.get(name), self.reader.store)
        return (
            built_in(name, AnswerKey(self.answers, tuple(labels or ())), self.marking.lists) or own
        )

    def labels_for(self, check: CheckSpec) -> list[str] | None:
        experiment = self.reader.experiment
        _, key = self.marking.narrowing(check, experiment.variants[0])
        column = check.expected or self.marking.expected
        return few_labels(experiment.cases, column, key, self.marking.lists)

    @cached_property
    def readings(self) -> Readings:
        kinds = (
            kind_of(as_text(case.get(self.marking.expected)))
            for case in self.reader.experiment.cases
        )
        return Readings(self.marking, numeric=all(kind is AnswerKind.NUMBER for kind in kinds))

    def score(self, attempt: Attempt) -> Score:
        reply = attempt.reply
        if reply.kind in NO_REPLY:
            return score_of(reply, UNSCORED)
        with self.reader.naming(attempt.case):
            mark = self.with_checks(self.blended(attempt), attempt)
            others = {} if mark.value is None else self.readings.values(attempt, mark.value)
        if mark.problem == "no_answer" and reply.kind not in SCORABLE:  # Its kind says more.
            mark = replace(mark, problem=None)
        text = readable(reply)
        return replace(
            score_of(reply, mark),
            kind=kind_of_reply(attempt, text),
            other_values=others or None,
            length=len(text),
            start=sys.intern(text[:30]),  # Many replies share theirs.
            said=hash((text, reply.kind, calls_as_text(reply))),
        )

    def blended(self, attempt: Attempt) -> Mark:
        """The primary mark. The parts of a blend are checks too."""
        if len(self.marking.blend) == 1:
            return self.parts[self.marking.name](attempt)
        marks = []
        checks: dict[str, float | None] = {}
        total = 0.0
        for share, name in self.marking.blend:
            key = attempt.variant.json_key
            expected = expected_in(attempt.case, self.marking.expected, key, name)
            mark = self.parts[name](replace(attempt, expected=expected))
            marks.append(mark)
            checks |= {name: mark.value, **(mark.checks or {})}
            total += share * (mark.value or 0)
        failed = [mark for mark in marks if mark.value is None]
        worst = max(failed or marks, key=lambda mark: mark.problem is not None)
        calls = [call for mark in marks for call in mark.calls]
        value = None if failed else round(total, 12)
        return Mark(value, worst.problem, worst.error, checks, calls=calls)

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
