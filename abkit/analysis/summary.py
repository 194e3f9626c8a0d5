"""Counting up a run: each variant by itself, and the calls as a whole."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from abkit.analysis.difference import Rate
from abkit.analysis.spending import Usage, usage_of
from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant
from abkit.models.endpoint import public
from abkit.models.reply import NO_REPLY, Kind
from abkit.running.store import Ending
from abkit.scoring.expected import LABEL_SCORERS
from abkit.scoring.score import UNRATED, Score
from abkit.scoring.table import ScoreTable, on_check, primary
from abkit.stats import known_mean
from abkit.text import as_text, fold

REFUSALS = (Kind.REFUSAL, Kind.REFUSAL_IN_TEXT, Kind.FILTERED)
NO_LABEL = "(other)"
Confusion = dict[str, dict[str, int]]  # For each expected label, how often each label was given.


@dataclass(frozen=True)
class VariantSummary:
    """One variant by itself."""

    name: str
    rate: Rate
    cases: int
    scored: int
    passed: int | None  # None if the scores are graded.
    errors: int
    kinds: Counter[str]  # Of reply, and of problem.
    unstable: list[Case]  # Those whose repeats scored differently.
    usage: Usage
    settings: Variant
    checks: dict[str, float | None]
    confusion: Confusion | None
    groups: dict[str, float | None]

    @property
    def refusals(self) -> int:
        return sum(self.kinds[kind] for kind in REFUSALS)

    @property
    def cut_off(self) -> int:
        return self.kinds[Kind.CUT_OFF]


def summary_of(table: ScoreTable, variant: Variant, rate: Rate) -> VariantSummary:
    """`rate` is the one that the script worked out."""
    name = variant.name
    values = [score.value for score in table.all(name) if score.value is not None]
    kinds = Counter(score.kind.value for score in table.all(name))
    kinds.update(score.problem for score in table.all(name) if score.problem)
    is_fair = not kinds[UNRATED]  # The rated pairs and the ties are no fair sample.
    return VariantSummary(
        name=name,
        rate=rate if is_fair else Rate(),
        cases=sum(bool(known_values(scores)) for scores in table.columns[name]),
        scored=len(values),
        passed=values.count(1) if set(values) <= {0, 1} else None,
        errors=sum(map(is_error, table.all(name))),
        kinds=kinds,
        unstable=unstable_cases(table, name),
        usage=usage_of(table.all(name), variant.price),
        settings=public(variant),
        checks=check_means(table, name),
        confusion=confusion_of(table, variant),
        groups=group_means(table, name) if is_fair else {},
    )


def known_values(scores: tuple[Score, ...]) -> set[float | None]:
    return set(primary(scores)) - {None}


def is_error(score: Score) -> bool:
    return score.missing and score.kind != Kind.NOT_CALLED


def unstable_cases(table: ScoreTable, name: str) -> list[Case]:
    rows = zip(table.cases, table.columns[name], strict=False)
    return [case for case, scores in rows if len(known_values(scores)) > 1]


def check_means(table: ScoreTable, name: str) -> dict[str, float | None]:
    return {key: known_mean(table.means(name, on_check(key))) for key in table.check_names(name)}


def group_means(table: ScoreTable, name: str) -> dict[str, float | None]:
    groups = groups_of(table, name).items()
    return {group: known_mean(table.means(name, among=among)) for group, among in groups}


def groups_of(table: ScoreTable, name: str) -> dict[str, list[int]]:
    """Of the cases that a variant ran, the positions of those with each value of --by."""
    if not table.rules.by:
        return {}
    groups: dict[str, list[int]] = {}
    spellings: dict[str, str] = {}
    for position in range(table.reached(name)):
        value = as_text(table.cases[position].get(table.rules.by)).strip()
        groups.setdefault(spellings.setdefault(fold(value), value), []).append(position)
    return groups


def confusion_of(table: ScoreTable, variant: Variant) -> Confusion | None:
    marking = table.marking
    if not marking.labels or marking.name not in LABEL_SCORERS or marking.lists == "all":
        return None
    spellings = {fold(label): label for label in marking.labels}
    counts: dict[str, Counter[str]] = {}
    for position, scores in enumerate(table.columns[variant.name]):
        answer = "".join(table.answers(position, variant.json_key)[:1])
        for score in scores:
            if score.value is not None:
                counts.setdefault(due(score, answer, spellings), Counter())[given(score)] += 1
    return {label: dict(counts[label].most_common()) for label in sorted(counts)}


def due(score: Score, answer: str, spellings: dict[str, str]) -> str:
    """A reply that passed with another accepted label counts under that one."""
    return (score.label if score.value else spellings.get(fold(answer))) or answer


def given(score: Score) -> str:
    return score.label or NO_LABEL


@dataclass(frozen=True)
class Calls:
    """Calls already in flight at a stop were paid for, so they are not counted as saved."""

    made: int
    reused: int
    missing: int
    not_made: int
    planned: int
    needed: int
    saved: int
    saved_in_replay: bool


@dataclass(frozen=True)
class Error:
    """One error message, and where it first came."""

    message: str
    count: int
    case: Case
    variant: str


@dataclass(frozen=True)
class RunSummary:
    """The calls as a whole."""

    calls: Calls
    reused_dates: list[str]
    stopped: str | None
    errors: list[Error]


def run_summary(table: ScoreTable, ending: Ending) -> RunSummary:
    """The judge's calls count too."""
    origins: Counter[str | None] = Counter()
    not_made = 0
    for call in all_calls(table):
        not_made += call.kind == Kind.NOT_CALLED
        if call.kind not in NO_REPLY and (call.origin != table.store.origin or not call.origin):
            origins[call.origin] += 1
    calls = calls_of(table, ending.made, origins.total(), not_made)
    return RunSummary(
        calls=calls,
        reused_dates=sorted({origin[:10] for origin in origins if origin}),
        stopped=ending.stopped if calls.missing or not_made else None,
        errors=errors_of(table),
    )


def all_calls(table: ScoreTable) -> Iterator[Score]:
    for name in table.columns:
        for score in table.all(name):
            yield score
            yield from score.calls


def calls_of(table: ScoreTable, made: int, reused: int, not_made: int) -> Calls:
    experiment, past = table.experiment, table.experiment.past
    scores = list(table.all(*table.columns))
    planned = sum(1 for _ in experiment.all_keys())
    really_stopped = table.rules.adaptive and not past.recorded and not past.ran_in_full
    paid = sum(map(table.store.holds, experiment.all_keys())) if really_stopped else 0
    return Calls(
        made=made,
        reused=reused,
        missing=sum(score.missing for score in scores),
        not_made=not_made,
        planned=planned,
        needed=len(scores),
        saved=planned - max(len(scores), paid),
        saved_in_replay=not really_stopped,
    )


def errors_of(table: ScoreTable) -> list[Error]:
    times: Counter[str] = Counter()
    first: dict[str, tuple[Case, str]] = {}
    for name, column in table.columns.items():
        for case, scores in zip(table.cases, column, strict=False):
            for message in filter(None, (score.error for score in scores)):
                times[message] += 1
                first.setdefault(message, (case, name))
    return [Error(message, count, *first[message]) for message, count in times.most_common()]


@dataclass(frozen=True)
class JudgeUse:
    """What a judge took."""

    model: str | None
    calls: int
    errors: int
    usage: Usage


def judge_use(table: ScoreTable) -> JudgeUse | None:
    """None if no model judged."""
    judge = table.marking.judging.judge_variant
    if not judge or not table.marking.uses("judge", "prefer"):
        return None
    calls = [call for score in table.all(*table.columns) for call in score.calls]
    made = [call for call in calls if call.kind != Kind.NOT_CALLED]
    errors = sum(call.kind == Kind.ERROR for call in made)
    return JudgeUse(judge.model, len(made), errors, usage_of(made, judge.price))
