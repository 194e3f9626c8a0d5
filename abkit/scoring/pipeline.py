"""The one pipeline from a logged reply to an outcome, for both scripts and for `report`."""

import json
import re
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle
from typing import Any

from abkit.base.errors import extra
from abkit.base.records import json_field, parse_json, unpacked
from abkit.base.schemas import fits
from abkit.base.text import as_text
from abkit.calls.model import NO_REPLY
from abkit.inputs.cases import Case
from abkit.running.dispatch import Source
from abkit.running.log import RunLog
from abkit.running.spec import JUDGED, RELATIVE, CheckSpec, RunSpec, Trial
from abkit.scoring.expected import SCORERS, answer_fault, expected_in, few_labels
from abkit.scoring.find import REFUSAL, SCORABLE, calls_as_text, last_match, readable
from abkit.scoring.outcome import OTHERS, Attempt, Mark, Outcome, Part, Reading, outcome_of
from abkit.scoring.scorers import LABEL, built_in, flipping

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
        is_plain = not self.marking.checks and self.marking.name in (*SCORERS, LABEL)
        self.known: dict[object, tuple[Mark, Reading]] | None = {} if is_plain else None
        self.checks = {}
        for name, check in self.marking.checks.items():
            key = self.marking.reading(check, spec.variants[0])[1]
            labels = few_labels(spec.cases, check.expected or self.marking.expected, key)
            self.checks[name] = self.part(check.score, labels)

    def part(self, name: str, labels: list[str] | None) -> Part:
        if part := self.judge.mark if name in JUDGED else built_in(name, labels):
            return part
        own = extra("code", f"the scorer {name}").own_score
        return partial(own, name, self.marking.functions.get(name))

    @cached_property
    def numeric(self) -> bool:
        """Whether every answer is a number."""
        answers = (as_text(case.get(self.marking.expected)) for case in self.spec.cases)
        return all(re.search(r"\d", a) and not answer_fault(a, "number") for a in answers)

    def attempt(self, store: RunLog, case: Case, name: str, key: str) -> Attempt:
        whole = Attempt(key, store.reply(key), case, self.variants[name], None, None, store)
        return self.seen_by(self.primary, whole)

    def seen_by(self, check: CheckSpec, a: Attempt) -> Attempt:
        """With the part of its reply, and the answer, that this check reads."""
        extract, field = self.marking.reading(None if check is self.primary else check, a.variant)
        text = readable(a.reply) if a.reply.kind in SCORABLE else None
        if text is not None and extract:
            text = last_match(re.compile(extract), text)
        if text is not None and field:
            try:
                value = json_field(parse_json(text), field)
                text = json.dumps(value) if check.score == "json" else as_text(value)
            except (ValueError, KeyError):
                text = None
        expected = expected_in(a.case, check.expected or self.marking.expected, field, check.score)
        return Attempt(a.key, a.reply, a.case, a.variant, text, expected, a.store)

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

    def assessed(self, attempt: Attempt) -> tuple[Mark, Reading]:
        reply, mark = attempt.reply, self.with_checks(self.blended(attempt), attempt)
        text, kind, schema = readable(reply), reply.kind, attempt.variant.schema
        if kind == "ok" and reply.tool_calls:
            kind = "tool_call"
        elif kind == "ok":
            kind = "refusal_in_text" if REFUSAL.match(text, 0, 200) else kind if text else "empty"
        if kind == "ok" and schema and not fits(unpacked(text), schema):
            kind = "off_schema"  # A server enforces only a strict schema, if any.
        if mark.problem == "no_answer" and reply.kind not in SCORABLE:  # Its kind says more.
            mark = replace(mark, problem=None)
        flips: tuple[str, ...] = ()
        if (name := self.marking.name) in SCORERS and (not mark.score or name == "json"):
            flips = tuple(flipping(self.marking, self.numeric, attempt, bool(mark.score)))
        return mark, (kind, flips, len(text), hash((text, reply.kind, calls_as_text(reply))))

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
