"""The one pipeline from a logged reply to an outcome, for both scripts and for `report`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle
from typing import Any

from abkit.errors import InputError, extra
from abkit.inputs.cases import Case
from abkit.inputs.experiment import JUDGED, RELATIVE, CheckSpec, RunSpec, Trial
from abkit.jsondata import unpacked
from abkit.models.model import NO_REPLY
from abkit.running.dispatch import Source
from abkit.running.log import RunLog
from abkit.schema import fits
from abkit.scoring.compare import COMPARERS, Kind, kind_of
from abkit.scoring.expected import expected_in, few_labels
from abkit.scoring.find import part_to_score
from abkit.scoring.patterns import SlowPattern
from abkit.scoring.readings import Readings
from abkit.scoring.score import OTHERS, Attempt, Description, Mark, Outcome, Part, outcome_of
from abkit.scoring.scorers import LABEL, built_in
from abkit.scoring.thinking import REFUSAL, SCORABLE, calls_as_text, readable
from abkit.text import as_text

UNSCORED = Mark(None, checks={OTHERS: None})


class Scorer:
    """Loads no code and calls no model by itself, since its settings may be a stranger's log."""

    def __init__(self, spec: RunSpec) -> None:
        self.spec, self.marking = spec, spec.scoring
        self.variants = {variant.name: variant for variant in spec.variants}
        self.relative = self.marking.uses(*RELATIVE)
        self.primary = CheckSpec(self.marking.name, self.marking.expected, self.marking.extract)
        self.is_opinion = any(name in JUDGED for _, name in self.marking.blend)
        judged = self.marking.has_opinions
        self.judge: Any = extra("judge.scorer", "a judged run")(self) if judged else None
        # The judge's calls are one more round for each case.
        self.sources: list[Source] = self.judge.sources() if self.judge else []
        self.parts = {name: self.part(name, self.marking.labels) for _, name in self.marking.blend}
        # Built-in scorers give the same reply and answer the same marks, and labels come often.
        is_plain = not self.marking.checks and self.marking.name in (*COMPARERS, LABEL)
        self.known: dict[object, tuple[Mark, Description]] | None = {} if is_plain else None
        self.checks = {}
        for name, check in self.marking.checks.items():
            key = self.marking.reading(check, spec.variants[0])[1]
            column = check.expected or self.marking.expected
            labels = few_labels(spec.cases, column, key, self.marking.lists)
            self.checks[name] = self.part(check.score, labels)

    def part(self, name: str, labels: list[str] | None) -> Part:
        if (
            part := self.judge.mark
            if name in JUDGED
            else built_in(name, labels, self.marking.lists)
        ):
            return part
        own = extra("code", f"the scorer {name}").own_score
        return partial(own, name, self.marking.functions.get(name))

    @cached_property
    def readings(self) -> Readings:
        kinds = (kind_of(case.get(self.marking.expected)) for case in self.spec.cases)
        return Readings(self.marking, numeric=all(kind is Kind.NUMBER for kind in kinds))

    def attempt(self, store: RunLog, case: Case, name: str, key: str) -> Attempt:
        whole = Attempt(key, store.reply(key), case, self.variants[name], None, None, store)
        return self.seen_by(self.primary, whole)

    def seen_by(self, check: CheckSpec, attempt: Attempt) -> Attempt:
        """With the part of its reply, and the answer, that this check reads."""
        own_check = None if check is self.primary else check
        pattern, key = self.marking.reading(own_check, attempt.variant)
        column = check.expected or self.marking.expected
        expected = expected_in(attempt.case, column, key, check.score)
        with naming_the_case(attempt):
            part = part_to_score(attempt.reply, pattern, key)
        if part is None:
            return replace(attempt, answer=None, expected=expected, rival=None)
        text = json.dumps(part.value) if key and check.score == "json" else as_text(part.value)
        is_number = type(part.value) in (int, float)
        return replace(
            attempt, answer=text, expected=expected, rival=None, is_json_number=is_number
        )

    def attempts(self, store: RunLog, trial: Trial) -> dict[str, list[Attempt]]:
        attempt = partial(self.attempt, store, trial.case)
        made = {name: [attempt(name, key) for key in keys] for name, keys in trial.keys.items()}
        rivals = made[self.spec.baseline] if self.relative else []
        for name in made.keys() - {self.spec.baseline} if rivals else ():
            made[name] = [replace(a, rival=rival) for a, rival in zip(made[name], cycle(rivals))]
        return made

    def outcome(self, attempt: Attempt) -> Outcome:
        reply = attempt.reply
        if reply.kind in NO_REPLY:
            return outcome_of(reply, UNSCORED)
        is_short = len(reply.text) < 100 and isinstance(attempt.expected, str)
        if self.known is None or not is_short or reply.tool_calls or attempt.variant.tools:
            return outcome_of(reply, *self.assessed(attempt))
        key = (attempt.variant.name, reply.kind, reply.text, attempt.expected)
        if key not in self.known:
            if len(self.known) > 2000:
                self.known.clear()
            self.known[key] = self.assessed(attempt)
        return outcome_of(reply, *self.known[key])

    def assessed(self, attempt: Attempt) -> tuple[Mark, Description]:
        reply = attempt.reply
        with naming_the_case(attempt):
            mark = self.with_checks(self.blended(attempt), attempt)
            others = {} if mark.score is None else self.readings.scores(attempt, mark.score)
        if mark.problem == "no_answer" and reply.kind not in SCORABLE:  # Its kind says more.
            mark = replace(mark, problem=None)
        text = readable(reply)
        said = hash((text, reply.kind, calls_as_text(reply)))
        return mark, Description(kind_of_reply(attempt, text), others, len(text), said)

    def blended(self, attempt: Attempt) -> Mark:
        """The parts of a blend are checks too."""
        if len(self.marking.blend) == 1:
            return self.parts[self.marking.name](attempt)
        marks, checks = [], dict[str, float | None]()
        column, field = self.marking.expected, attempt.variant.json_key
        for share, name in self.marking.blend:
            seen = replace(attempt, expected=expected_in(attempt.case, column, field, name))
            marks.append((share, mark := self.parts[name](seen)))
            checks |= {name: mark.score, **(mark.checks or {})}
        failed = [mark for _, mark in marks if mark.score is None]
        score = None if failed else round(sum(share * (m.score or 0) for share, m in marks), 12)
        worst = next((m for m in failed or (m for _, m in marks) if m.problem), marks[0][1])
        calls = [call for _, mark in marks for call in mark.calls]
        return Mark(score, worst.problem, worst.error, checks, calls=calls)

    def with_checks(self, mark: Mark, attempt: Attempt) -> Mark:
        for name, check in self.marking.checks.items():
            more = self.checks[name](self.seen_by(check, attempt))
            inner = {k if k == OTHERS else f"{name}.{k}": v for k, v in (more.checks or {}).items()}
            checks = {**(mark.checks or {}), name: more.score, **inner}
            calls = [*mark.calls, *more.calls]
            mark = replace(mark, checks=checks, calls=calls, error=mark.error or more.error)
        return mark


def kind_of_reply(attempt: Attempt, text: str) -> str:
    """The provider's word for the reply, or where that is "ok", what its text shows."""
    if attempt.reply.kind != "ok":
        return attempt.reply.kind
    if attempt.reply.tool_calls:
        return "tool_call"
    if not text:
        return "empty"
    if REFUSAL.match(text, 0, 200):
        return "refusal_in_text"
    schema = attempt.variant.schema  # A server enforces only a strict one, if any.
    return "off_schema" if schema and not fits(unpacked(text), schema) else "ok"


@contextmanager
def naming_the_case(attempt: Attempt) -> Iterator[None]:
    try:
        yield
    except SlowPattern as error:
        kept = f", and give it to report with {attempt.store.path}" if attempt.store.path else ""
        raise InputError(f"{attempt.case.place}: {error}{kept}") from None
