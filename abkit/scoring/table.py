"""Score each reply of a run, and keep the scores by variant and case.

A reply is also scored against other cases' answers. That is its chance, and the rest its skill.
"""

import json
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, groupby

from abkit.errors import InputError
from abkit.inputs.cases import Case
from abkit.inputs.experiment import Experiment, Names
from abkit.inputs.options import GIVEN, OPINIONS, RELATIVE, CheckSpec
from abkit.inputs.variants import Variant
from abkit.jsondata import fits, unpacked
from abkit.models.own_code import Function
from abkit.models.reply import NO_REPLY, Kind, Reply
from abkit.running.store import Store
from abkit.scoring.compare import ANY_JSON, COMPARERS, AnswerKey, may_give
from abkit.scoring.expected import (
    answers_of,
    are_tags,
    expected_in,
    few_labels,
    gives_every_item,
    listed_items,
)
from abkit.scoring.find import (
    REFUSAL,
    SCORABLE,
    SlowPattern,
    part_to_score,
    readable,
)
from abkit.scoring.scorers import (
    ALL_ITEMS,
    ANY_ITEM,
    BY_ANSWER,
    NOT_LOGGED,
    OTHERS,
    AnswerScorer,
    Attempt,
    Mark,
    Marker,
    OwnScorer,
    Score,
    built_in,
    score_of,
)
from abkit.stats import known_mean, mean
from abkit.text import as_text

UNSCORED = Mark(None, checks={OTHERS: None})

Values = list[float | None]
# A value for each of a case's repeats, or None if it is missing. Empty if the case has no part.
Measure = Callable[[Sequence[Score]], Values]
Unit = Sequence[int]  # The positions of related cases.
Among = Iterable[int] | None  # Some positions, or all.

Skills = list[float | None]  # One variant's, on each case.

MOST_CASES = 2000  # The first so many in the shuffled order are a sample.

TRIES = 4  # Other answers for each reply, where there are too many to try them all.


class Reader:
    """Looks up replies. It reads only the store, so a run and a later report cannot disagree."""

    def __init__(self, experiment: Experiment, store: Store) -> None:
        self.experiment = experiment
        self.store = store
        self.marking = experiment.marking
        self.relative = self.marking.uses(*RELATIVE)  # Replies are scored in pairs.

    def attempts(self, name: str, position: int) -> list[Attempt]:
        """Return one variant's replies to one case, as the primary score reads them."""
        case, variant = self.experiment.cases[position], self.experiment.variant(name)
        keys = self.experiment.keys[name][position]
        return [self.attempt(key, case, variant) for key in keys]

    def attempt(self, key: str, case: Case, variant: Variant) -> Attempt:
        return self.narrowed(None, key, self.store.reply(key), case, variant)

    def side_by_side(self, names: Sequence[str], position: int) -> dict[str, list[Attempt]]:
        """Return several variants' replies to one case. Scored in pairs, each gets its rival."""
        made = {name: self.attempts(name, position) for name in names}
        rivals = made[self.experiment.baseline] if self.relative else []
        for name in names:
            if rivals and name != self.experiment.baseline:
                pairs = zip(made[name], cycle(rivals))
                made[name] = [replace(attempt, rival=rival) for attempt, rival in pairs]
        return made

    def seen_by(self, check: CheckSpec, attempt: Attempt) -> Attempt:
        """Return an attempt as a check reads it."""
        seen = self.narrowed(check, attempt.key, attempt.reply, attempt.case, attempt.variant)
        return replace(seen, rival=attempt.rival)

    def narrowed(
        self, check: CheckSpec | None, key: str, reply: Reply, case: Case, variant: Variant
    ) -> Attempt:
        """Pick out the part of a reply, and the answer, that a check or else the score compares."""
        pattern, field = self.marking.narrowing(check, variant)
        scorer = check.score if check else self.marking.name
        column = (check.expected if check else None) or self.marking.expected
        try:
            part = part_to_score(reply, pattern, field, scorer)
        except SlowPattern as error:
            raise self.too_slow(error, case) from None
        value = part.value if part else None
        text = json.dumps(value) if field and scorer == "json" else as_text(value)
        return Attempt(
            key=key,
            reply=reply,
            case=case,
            variant=variant,
            answer=text if part else None,
            expected=expected_in(case, column, field, scorer),
            is_json_number=type(value) in (int, float),
        )

    def too_slow(self, error: SlowPattern, case: Case) -> InputError:
        """Name the case on which a pattern took too long, and the log that keeps the replies."""
        kept = f", and give it to report with {self.store.path}" if self.store.path else ""
        return InputError(f"{case.place}: {error}{kept}")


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
        may_be_lists = self.key.has_tags or self.key.has_lists
        if marking.lists is None and may_be_lists and set(marking.scorers) & {*COMPARERS, "answer"}:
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
            has_lists=any(map(listed_items, cells)),
        )

    def other_marks(self, attempt: Attempt, mark: Mark) -> dict[str, Mark]:
        """Mark the reply under each flag that the user may have meant to give."""
        if not attempt.answer or mark.value is None or attempt.expected is ANY_JSON:
            return {}
        others = {}
        is_strict = self.marking.name in ("exact", "loose", "json")
        answers = answers_of(attempt.expected) if mark.value == 0 and is_strict else []
        if answers and may_give(attempt.answer, answers):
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
        try:
            mark = self.with_checks(self.blended(attempt), attempt)
            others = self.other_marks(attempt, mark)
        except SlowPattern as error:
            raise self.reader.too_slow(error, attempt.case) from None
        if mark.problem == "no_answer" and reply.kind not in SCORABLE:  # Its kind says more.
            mark = replace(mark, problem=None)
        text = readable(reply)
        return score_of(reply, mark, text, kind_of_reply(attempt, text), others or None)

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
    """Return the provider's word for the reply, or where that is OK, what its text shows."""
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


def primary(scores: Sequence[Score]) -> Values:
    """Return the measure that decides."""
    return [score.value for score in scores]


def on_check(name: str | None) -> Measure:
    """Return the measure of one check, or with no name the primary one."""
    if name is None:
        return primary

    def values(scores: Sequence[Score]) -> Values:
        found = []
        for checks in (score.checks or {} for score in scores):
            if name in checks or OTHERS in checks:
                found.append(checks[name if name in checks else OTHERS])
        return found

    return values


def filled_mean(values: Values, fill: float) -> float:
    """Return the mean, with `fill` for each value that is missing."""
    return sum(fill if value is None else value for value in values) / len(values)


class ScoreTable:
    """A column of scores for each variant, beside the cases. A stopped variant's column is short.

    The replies themselves stay in their store, and `attempts` looks one up.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.reader = scorer.reader
        self.store = self.reader.store
        self.experiment = self.reader.experiment
        self.cases = self.experiment.cases
        self.rules = self.experiment.rules
        self.marking = self.experiment.marking
        self.columns: dict[str, list[tuple[Score, ...]]] = {n: [] for n in self.experiment.names}
        self.skills: dict[tuple[Names, str | None], list[Values] | None] = {}  # Kept once found.

    def add(self, unit: Unit, names: Sequence[str]) -> None:
        """Score these variants' replies to the next unit's cases."""
        for position in unit:
            for name, attempts in self.reader.side_by_side(names, position).items():
                self.columns[name].append(tuple(map(self.scorer.score, attempts)))

    @property
    def length(self) -> int:
        """Count the cases that have been scored so far."""
        return len(self.columns[self.experiment.baseline])

    @property
    def relative(self) -> bool:
        """Say whether a score is the share of its pair that a reply won."""
        return self.reader.relative

    @property
    def has_preferences(self) -> bool:
        """Say whether a judge's or people's view of pairs bears on the verdict."""
        is_rated = bool(self.store.ratings.better or self.store.ratings.samples)
        return self.relative or (is_rated and not self.experiment.ignores_ratings)

    def all(self, *names: str) -> Iterator[Score]:
        for name in names:
            for scores in self.columns[name]:
                yield from scores

    def attempts(self, name: str, position: int) -> list[tuple[Attempt, Score]]:
        """Return a variant's replies to one case, each with its score."""
        attempts = self.reader.attempts(name, position)
        return list(zip(attempts, self.columns[name][position], strict=True))

    def replies_where(
        self, when: Callable[[Score], object], names: Sequence[str], among: Among = None
    ) -> Iterator[tuple[int, Attempt]]:
        """Look up these variants' replies whose score passes a test, each with its position."""
        for position in range(self.reached(*names)) if among is None else among:
            for name in names:
                if any(map(when, self.columns[name][position])):
                    made = self.attempts(name, position)
                    yield from ((position, attempt) for attempt, score in made if when(score))

    def answers(self, position: int, json_key: str | None) -> list[str]:
        """Return one case's accepted answers, for a variant with this key."""
        return answers_of(expected_in(self.cases[position], self.marking.expected, json_key))

    def check_names(self, *names: str) -> list[str]:
        found = (key for name in names for score in self.all(name) for key in score.checks or ())
        return [key for key in dict.fromkeys(found) if key != OTHERS]

    def reached(self, *names: str) -> int:
        """Count the cases that all these variants ran."""
        return min(len(self.columns[name]) for name in names)

    def units(self, *names: str, among: Among = None) -> list[Unit]:
        """Return the units that all these variants ran."""
        reached = self.reached(*names)
        positions = range(reached) if among is None else [n for n in among if n < reached]
        if not self.rules.unit:
            return [(position,) for position in positions]
        return [list(unit) for _, unit in groupby(positions, lambda n: self.cases[n].unit)]

    def means(self, name: str, measure: Measure = primary, among: Among = None) -> list[float]:
        """Return a variant's mean on each unit, of the values that it has."""
        means = []
        for unit in self.units(name, among=among):
            mean = known_mean(known_mean(measure(self.columns[name][n])) for n in unit)
            if mean is not None:
                means.append(mean)
        return means

    def filled(self, name: str, unit: Unit, fill: int, measure: Measure = primary) -> float | None:
        """Return a variant's mean on one unit, with `fill` for what is missing."""
        cases = [measure(self.columns[name][position]) for position in unit]
        return known_mean(filled_mean(values, fill) for values in cases if values)


class NotLogged(Exception):
    """The user's own scorer is not at hand, and the log lacks a score that it would give."""


class Swapper:
    """Scores replies against the answers of the first so many cases."""

    def __init__(self, table: ScoreTable, marker: Marker, check: str | None, reached: int) -> None:
        self.table = table
        self.marker = marker
        self.check = check
        cases = table.cases[: min(reached, MOST_CASES)]
        # Where there is no column of answers, the user's scorer may read any part of a case.
        self.answers = [as_text(case.get(table.marking.expected) or case.id) for case in cases]
        self.cases = dict(zip(self.answers, cases, strict=True))
        self.shares = Counter(self.answers)
        self.varies = False  # Some reply has scored differently against two answers.

    def value_against(self, attempt: Attempt, answer: str) -> float | None:
        case = self.cases[answer]
        expected = expected_in(case, self.table.marking.expected, attempt.variant.json_key)
        mark = self.marker(replace(attempt, case=case, expected=expected))
        if mark.error and mark.error.startswith(NOT_LOGGED):
            raise NotLogged
        return (mark.checks or {}).get(self.check) if self.check else mark.value

    def chance(self, attempt: Attempt, times: int, rng: random.Random) -> float | None:
        """Return what a reply, which came so many times, scores on any case's answer."""
        shares = self.shares
        if len(shares) > TRIES * (times + 1):
            shares = Counter(rng.choices(self.answers, k=TRIES * times))
        tried = {answer: self.value_against(attempt, answer) for answer in shares}
        values = {answer: value for answer, value in tried.items() if value is not None}
        self.varies |= len(set(values.values())) > 1
        weight = sum(shares[answer] for answer in values)
        return sum(shares[a] * value for a, value in values.items()) / weight if weight else None

    def skills(self, name: str) -> Skills:
        """Return each case's score, less what its reply gets by chance."""
        column = self.table.columns[name][: len(self.answers)]
        chances = self.chances(name)
        skills = []
        for scores in column:
            own = known_mean(on_check(self.check)(scores))
            luck = known_mean(chances.get(score.said) for score in scores)
            skills.append(None if own is None or luck is None else own - luck)
        return skills

    def chances(self, name: str) -> dict[int, float | None]:
        """Return what each different reply scores by chance."""
        column = self.table.columns[name][: len(self.answers)]
        rng = random.Random(self.table.experiment.seed)
        times = Counter(score.said for scores in column for score in scores)
        chances: dict[int, float | None] = {}
        for position, scores in enumerate(column):
            if any(score.said not in chances for score in scores):
                for attempt, score in self.table.attempts(name, position):
                    if score.value is not None:
                        chances[score.said] = self.chance(attempt, times[score.said], rng)
        return chances

    def reads_the_case(self, name: str) -> bool:
        """Say whether the scorer looks at the case at all. One that checks only form does not."""
        for attempt in self.table.reader.attempts(name, 0):
            for value in attempt.case.fields.values():
                if not self.varies:
                    self.chance(replace(attempt, answer=as_text(value)), 4, random.Random(0))
        return self.varies or self.table.marking.name == "regex"


def marker_for(table: ScoreTable, names: Names) -> Marker | None:
    """Return the scorer for swapped answers, or None where scoring again would cost a call."""
    if table.relative or set(table.marking.scorers) & set(OPINIONS):
        return None
    return stand_in(table, names) if table.marking.name == GIVEN else table.scorer.blended


def stand_in(table: ScoreTable, names: Names) -> Marker | None:
    """Find a scorer of ours that gives the same scores as another tool's, if there is one."""
    sample = []
    for name in names:
        for position in range(min(100, table.reached(*names))):
            sample += table.attempts(name, position)
    usable = [(a, s) for a, s in sample if a.answer and None not in (s.value, a.expected)]
    for name in ("exact", "loose", "contains", "number"):
        marker = AnswerScorer(name)
        if usable and mean([marker(a).value == score.value for a, score in usable]) >= 0.9:
            return marker
    return None


def skills_of(table: ScoreTable, names: Names, check: str | None = None) -> list[Skills] | None:
    """Return each variant's skill on the score or a check, or None if that has no meaning."""
    if (names, check) not in table.skills:
        table.skills[names, check] = swapped(table, names, check)
    return table.skills[names, check]


def swapped(table: ScoreTable, names: Names, check: str | None) -> list[Skills] | None:
    marker = marker_for(table, names)
    if marker is None:
        return None
    swapper = Swapper(table, marker, check, table.reached(*names))
    if len(swapper.shares) < 2:
        return None
    skills = [swapper.skills(name) for name in names]
    return skills if any(map(swapper.reads_the_case, names)) else None


def swap_for_own_scorer(table: ScoreTable) -> None:
    """Run the user's own scorer on the swaps now, so that the log has them for any later gate."""
    if table.scorer.functions:
        alone = [(table.experiment.baseline, table.experiment.baseline)]
        for names in table.experiment.pairs or alone:
            skills_of(table, names)
