"""Count up a run: each variant by itself, what its calls used, and signs of trouble."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product

from abkit.analysis.difference import Pairing, Rate, leads_of
from abkit.inputs.cases import Case
from abkit.inputs.experiment import Names
from abkit.inputs.options import Rules
from abkit.inputs.variants import Price, Variant
from abkit.models.reply import NO_REPLY, PROMPT_FAULTS, Kind, Usage, price_ends
from abkit.models.server import public
from abkit.running.store import Ending
from abkit.scoring.expected import LABEL_SCORERS
from abkit.scoring.scorers import UNRATED, Score
from abkit.scoring.table import ScoreTable, Unit, on_check, primary
from abkit.stats import TIE, Sums, known_mean, paired_t, wilson
from abkit.text import as_text, fold

REFUSALS = (Kind.REFUSAL, Kind.REFUSAL_IN_TEXT, Kind.FILTERED)
NO_LABEL = "(other)"
Confusion = dict[str, dict[str, int]]  # For each expected label, how often each label was given.

Figure = Callable[[Usage, Price], float | None]
FEW = 0.05  # So small a share of the replies or pairs says nothing.


@dataclass(frozen=True)
class Totals:
    """Unknown is never zero: one unknown part makes a sum unknown."""

    served: int
    latency_median: float | None
    latency_p95: float | None
    seconds: float | None
    input_tokens: float | None
    output_tokens: float | None
    tokens: float | None
    cost: float | None


@dataclass(frozen=True)
class VariantSummary:
    """The scores, errors and costs of one variant, with no comparison."""

    name: str
    rate: Rate
    cases: int
    scored: int
    passed: int | None  # None if the scores are graded.
    errors: int
    kinds: Counter[str]  # Of reply, and of problem.
    unstable: list[Case]  # Those whose repeats scored differently.
    usage: Totals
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
    """Sum up one variant's replies, beside the rate that the script worked out."""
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
    """Return the positions of the cases that a variant ran, under each value of --by."""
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
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for _, due, score in labels_due(table, variant):
        counts[due][score.label or NO_LABEL] += 1
    return {label: dict(counts[label].most_common()) for label in sorted(counts)}


def labels_due(table: ScoreTable, variant: Variant) -> Iterator[tuple[int, str, Score]]:
    """Yield each scored reply with its position and the label that it should have given.

    A reply that passed with another accepted label counts under that one.
    """
    spellings = {fold(label): label for label in table.marking.labels or ()}
    for position, scores in enumerate(table.columns[variant.name]):
        answer = "".join(table.answers(position, variant.json_key)[:1])
        for score in scores:
            if score.value is not None:
                due = score.label if score.value else spellings.get(fold(answer))
                yield position, due or answer, score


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
    """The counts and the errors of all the calls of a run."""

    calls: Calls
    reused_dates: list[str]
    stopped: str | None
    errors: list[Error]


def run_summary(table: ScoreTable, ending: Ending) -> RunSummary:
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
    for score in table.all(*table.columns):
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
    """The calls that a judge made, and what they cost."""

    model: str | None
    calls: int
    errors: int
    usage: Totals


def judge_use(table: ScoreTable) -> JudgeUse | None:
    """Count the judge's calls, or return None if no model judged."""
    judge = table.marking.judging.judge_variant
    if not judge or not table.marking.uses("judge", "prefer"):
        return None
    calls = [call for score in table.all(*table.columns) for call in score.calls]
    made = [call for call in calls if call.kind != Kind.NOT_CALLED]
    errors = sum(call.kind == Kind.ERROR for call in made)
    return JudgeUse(judge.model, len(made), errors, usage_of(made, judge.price))


def tokens_used(spent: Usage, price: Price) -> float | None:
    return spent.tokens


def latency(spent: Usage, price: Price) -> float | None:
    return spent.latency


def time_taken(spent: Usage, price: Price) -> float | None:
    """Return a call's time with its failed tries, or a variant that often fails would look fast."""
    return (spent.latency or 0) + spent.wasted if spent.wasted else spent.latency


GUARDED: dict[str, Figure] = {"cost": Usage.cost, "tokens": tokens_used, "latency": latency}
SAVED: dict[str, Figure] = {"cost": Usage.cost, "tokens": tokens_used, "latency": time_taken}


def total(values: Iterable[float | None]) -> float | None:
    """Add the values up, or return None if there are none or any is unknown."""
    parts = list(values)
    return None if not parts or None in parts else sum(filter(None, parts))


def usage_of(scores: Iterable[Score], price: Price) -> Totals:
    """Add up the tokens, time and cost. A request that the server turned down has none."""
    turned_down = (*NO_REPLY, *PROMPT_FAULTS)
    served = [s.spent for s in scores if s.spent.input_tokens or s.kind not in turned_down]
    times = sorted(spent.latency for spent in served if spent.latency is not None)
    return Totals(
        served=len(served),
        latency_median=statistics.median(times) if times else None,
        latency_p95=times[math.ceil(0.95 * len(times)) - 1] if times else None,
        seconds=total(times),
        input_tokens=total(spent.input_tokens for spent in served),
        output_tokens=total(spent.output_tokens for spent in served),
        tokens=total(spent.tokens for spent in served),
        cost=total(spent.cost(price) for spent in served),
    )


@dataclass(frozen=True)
class Change:
    """The paired change for each call in cost, tokens or latency, with its t interval."""

    baseline: float
    difference: float
    relative: float | None
    low: float | None
    high: float | None
    pairs: int

    @property
    def rise(self) -> float:
        """Return the change as a share of the baseline's figure, even if that is zero."""
        if self.relative is None:
            return math.inf if self.difference > 0 else 0.0
        return self.relative


def timed_apart(table: ScoreTable, *names: str) -> int:
    """Count the pairs whose replies come from different runs, unless they are very few."""
    apart = [a.origin != b.origin for a, b in zip(*map(table.all, names), strict=False)]
    return sum(apart) if sum(apart) > FEW * len(apart) else 0


def guarded_changes(pairing: Pairing) -> dict[str, Change | None]:
    """Return the least favourable change in each figure.

    Latency is compared only within one run.
    """
    changes = {}
    for name, figure in GUARDED.items():
        changes[name] = max(changes_in(pairing, figure), key=lambda c: c.rise, default=None)
    if timed_apart(pairing.table, *pairing.names):
        changes["latency"] = None
    return changes


def changes_in(pairing: Pairing, figure: Figure) -> list[Change]:
    """Return the change at each end of what is unknown of the prices."""
    table = pairing.table
    old, new = map(table.experiment.variant, pairing.names)
    prices = list(zip(price_ends(old.price), price_ends(new.price), strict=True))
    if (old.model, old.price) != (new.model, new.price):  # Each cache has a price of its own.
        prices = list(product(price_ends(old.price), price_ends(new.price)))
    is_cached = any(
        s.spent.cached_tokens or s.spent.cache_write_tokens for s in table.all(*pairing.names)
    )
    if figure is not Usage.cost or not is_cached:
        prices = prices[:1]
    changes = [change_at(pairing, figure, *pair) for pair in prices]
    return [change for change in changes if change]


def change_at(pairing: Pairing, figure: Figure, old: Price, new: Price) -> Change | None:
    table = pairing.table

    def on(unit: Unit, name: str, price: Price) -> float | None:
        values = [figure(score.spent, price) for n in unit for score in table.columns[name][n]]
        return None if None in values else known_mean(values)

    sums, baseline_total = Sums(), 0.0
    for unit in table.units(*pairing.names):
        before = on(unit, pairing.baseline, old)
        after = None if before is None else on(unit, pairing.variant, new)
        if before is not None and after is not None:
            baseline_total += before
            sums.add(after - before)
    if not sums.n:
        return None
    test, baseline = paired_t(sums, pairing.rules.alpha), baseline_total / sums.n
    relative = sums.mean / baseline if baseline else None
    return Change(baseline, sums.mean, relative, test.low, test.high, sums.n)


@dataclass(frozen=True)
class Saving:
    """Shares of the baseline's figure, with the paired t interval."""

    relative: float
    low: float
    high: float

    def is_enough(self, rules: Rules) -> bool:
        return self.low > 0 and self.relative >= rules.ship_at / 100 - TIE


def savings_of(pairing: Pairing, goal: str) -> list[Saving]:
    """Return the saving at each end of what is unknown of the prices, the surest first.

    There is none unless the figure is known for nearly every pair, from one run if it is time.
    """
    if goal == "latency" and timed_apart(pairing.table, *pairing.names):
        return []
    savings = []
    for change in changes_in(pairing, SAVED[goal]):
        is_whole = change.pairs >= 0.9 * pairing.whole.n
        if not is_whole or not change.baseline or change.low is None or change.high is None:
            return []
        falls = (0 - change.difference, 0 - change.high, 0 - change.low)
        savings.append(Saving(*(fall / change.baseline for fall in falls)))
    return sorted(savings, key=lambda saving: (saving.is_enough(pairing.rules), saving.relative))


@dataclass(frozen=True)
class LabelChange:
    """One label's replies, and its rate under a first variant and the worst of some others."""

    label: str
    replies: int
    before: float
    after: float


def answer_counts(table: ScoreTable) -> Counter[str]:
    """Count how many of the cases so far have each answer."""
    keys = [variant.json_key for variant in table.experiment.variants if variant.json_key]
    answers = (table.answers(n, keys[0] if keys else None) for n in range(table.length))
    return Counter(fold(some[0]) for some in answers if some)


def stuck_label(table: ScoreTable, variant: VariantSummary) -> tuple[str, int, int] | None:
    """Find a label that a variant nearly always gives, with how often it came and was due."""
    labels = Counter(score.label for score in table.all(variant.name))
    for label, times in labels.most_common(1):
        if label and times >= max(8, 0.9 * variant.scored) and (answers := answer_counts(table)):
            due = round(answers[fold(label)] * variant.scored / table.length)
            if due < 0.9 * times:
                return label, times, due
    return None


def label_changes(first: VariantSummary, others: list[VariantSummary]) -> list[LabelChange]:
    """Compare the rate of each label, and put the label that lost most first."""

    def rate(counts: dict[str, int], label: str) -> float:
        return counts.get(label, 0) / sum(counts.values())

    changes = []
    tables = [other.confusion or {} for other in others]
    for label, counts in (first.confusion or {}).items():
        before = rate(counts, label)
        after = min((rate(one[label], label) for one in tables if label in one), default=before)
        changes.append(LabelChange(label, sum(counts.values()), before, after))
    return sorted(
        changes,
        key=lambda c: (round((c.after - c.before) * c.replies**0.5, 9), c.after),
    )


def models_served(table: ScoreTable) -> list[Counter[str]]:
    """Count the replies under each name that the server gave for a model."""
    served: dict[tuple[str | None, str | None], Counter[str]] = {}
    for variant in table.experiment.variants:
        names = served.setdefault((variant.base_url, variant.model), Counter())
        names.update(score.model for score in table.all(variant.name) if score.model)
    return list(served.values())


def judge_says(table: ScoreTable, *names: str) -> list[float]:
    """Return each verdict of a judge on these variants' replies."""
    calls = (call for score in table.all(*names) for call in score.calls)
    return [call.value for call in calls if call.value is not None]


def judge_is_constant(table: ScoreTable, *names: str) -> bool:
    """Say whether the judge always said the same. Of pairs, only always "tie" counts."""
    said = set(judge_says(table, *names))
    return len(said) == 1 and (said == {0.5} or not table.relative)


def longer_wins(table: ScoreTable, names: Names) -> tuple[int, int]:
    """Return how often the longer reply won, and of how many pairs. Judges favour length."""
    won = []
    for position, lead in enumerate(leads_of(table, names)):
        old, new = (sum(score.length for score in table.columns[n][position]) for n in names)
        if old != new and lead:
            won.append((lead > 0) == (new > old))
    return sum(won), len(won)


def favours_length(wins: int, pairs: int) -> bool:
    """Say whether the longer reply won often, and more than chance explains."""
    return pairs > 0 and wins >= 0.7 * pairs and wilson(wins, pairs)[0] > 0.5
