"""Give the verdict on live traffic. The user is the unit: a hundred requests are one opinion."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from abkit.analysis.difference import Rate, agreed, classify
from abkit.errors import InputError
from abkit.holds.hold import Hold
from abkit.holds.worth_it import too_small
from abkit.inputs.experiment import Names
from abkit.inputs.options import Rules
from abkit.inputs.variants import ENDPOINT_SETTINGS, Variant
from abkit.jsondata import Json
from abkit.live.traffic import Setup, Traffic
from abkit.reports.as_json import as_json
from abkit.reports.document import (
    Appendix,
    Bar,
    Blocks,
    Intervals,
    Table,
    Text,
    advised,
    confidence,
    estimate_text,
    percent,
    plain_rates,
    rate_span,
    verdict_sentence,
)
from abkit.reports.report import Report
from abkit.stats import PRIOR, UNKNOWN, Sums, anytime, chi2_sf, wilson
from abkit.text import count, listing

MINIMUM_USERS = 30  # With an outcome, in each arm: the method is a large-sample one.
MISMATCH_P = 0.001
# Hosts may reach the same model by different addresses, keys and prices.
LOCAL = (*ENDPOINT_SETTINGS, "price")
PER_USER = """SELECT variant, total(score), count(score), total(kind = 'error' AND score IS NULL)
FROM joined WHERE experiment = ? GROUP BY variant, user, CASE WHEN user IS NULL THEN id END"""
DATES = """SELECT date(min(min(time), 8e9), 'unixepoch'), date(min(max(time), 8e9), 'unixepoch')
FROM request WHERE experiment = ?"""
STRAYS = "SELECT count(*) FROM outcome WHERE id NOT IN (SELECT id FROM request)"
Looks = tuple[int, int, int]  # The users so far, those planned, and the comparisons.
PER_VARIANT = """SELECT count(*), total(kind = 'error'), avg(latency),
total(input_tokens + output_tokens), count(input_tokens + output_tokens), total(cost), count(cost),
total(kind IN ('ok', 'cut_off', 'refusal')) FROM request WHERE experiment = ? AND variant = ?"""

UNEVEN = (
    "Its users give an outcome more or less often than the others. Record one for every request."
)


def welch(a: Sums, b: Sums) -> tuple[float, float] | None:
    """Return Welch's t for b minus a and its degrees of freedom, if the values vary at all."""
    if min(a.n, b.n) < 2 or a.spread + b.spread <= 1e-10 * (a.squares + b.squares):
        return None
    va, vb = (arm.spread / (arm.n * (arm.n - 1)) for arm in (a, b))
    df = (va + vb) ** 2 / (va**2 / (a.n - 1) + vb**2 / (b.n - 1))
    return (b.mean - a.mean) / math.sqrt(va + vb), df


def guarded_error(a: Sums, b: Sums) -> float:
    """Return a standard error that does not trust a small arm which has seen no failure yet."""
    separate = sum((arm.spread + PRIOR) / (arm.n * (arm.n - 1)) for arm in (a, b))
    pooled = (a.spread + b.spread) / (a.n + b.n - 2) * (1 / a.n + 1 / b.n)
    return math.sqrt(max(separate, pooled))


def sample_ratio_p(users: Sequence[int], weights: Sequence[float]) -> float:
    """Return the chance of a split at least this far from the planned one."""
    planned = [sum(users) * weight / sum(weights) for weight in weights]
    chi2 = sum((seen - due) ** 2 / due for seen, due in zip(users, planned, strict=True) if due)
    return chi2_sf(chi2, len(users) - 1)


@dataclass
class Group:
    """A variant's users: as seen, and with each failed call as the worst and the best outcome."""

    seen: Sums = field(default_factory=Sums)
    worst: Sums = field(default_factory=Sums)
    best: Sums = field(default_factory=Sums)
    users: int = 0
    outcomes: int = 0

    def add(self, total: float, scores: int, failed: float) -> None:
        self.users, self.outcomes = self.users + 1, self.outcomes + scores
        if scores:
            self.seen.add(total / scores)
        if scores or failed:
            self.worst.add(total / (scores + failed))
            self.best.add((total + failed) / (scores + failed))


@dataclass(frozen=True)
class LiveVariant:
    """The users and outcomes of one variant, with no comparison."""

    name: str
    requests: int
    errors: int
    served: int
    outcomes: int
    outcome_share: float | None
    users_with_outcome: int
    rate: Rate
    latency_mean: float | None
    tokens: int | None
    cost: float | None
    settings: Variant
    users: int


class Withheld(Enum):
    """A reason to give no verdict."""

    CHANGED = auto()  # The settings, midway.
    MISMATCH = auto()  # The users are not split as planned.
    TOO_FEW = auto()
    SOME_FAILURES = auto()  # Failed calls could change it, until there are more users.
    MANY_FAILURES = auto()  # They always could.


@dataclass(frozen=True)
class LiveDifference:
    """The comparison of one variant's users with the baseline's."""

    baseline: str
    variant: str
    estimate: float
    t: float | None
    df: float | None
    withheld: Withheld | None
    verdict: str = "withheld"
    low: float = UNKNOWN
    high: float = UNKNOWN
    p: float = UNKNOWN
    holds: Sequence[Hold] = ()
    is_uneven: bool = False  # It wins, but its users give an outcome more or less often.

    @property
    def ship(self) -> bool:
        return self.verdict == "better" and not self.holds and not self.is_uneven


@dataclass(frozen=True)
class LiveResult:
    """All that is concluded from an experiment's logs."""

    experiment: str
    variants: list[LiveVariant]
    comparisons: list[LiveDifference]
    rules: Rules
    weights: dict[str, float]
    planned_users: int
    sample_ratio_p: float
    changes: list[str]  # The settings that changed midway.
    is_uneven: bool
    strays: int  # Outcomes with no request.
    damaged: int
    first_request: str | None
    last_request: str | None


def weigh_users(traffic: Traffic, name: str, rules: Rules) -> LiveResult:
    """Compare the variants of the live experiment that has this name."""
    setups = traffic.setups_of(name)
    settings = {variant.name: variant for setup in setups for variant in setup.variants}
    groups = groups_in(traffic, name, list(settings))
    weights, planned = setups[0].weights, setups[0].planned_users
    ratio_p = sample_ratio_p([groups[variant].users for variant in weights], list(weights.values()))
    changes = changed_settings(setups)
    withheld = Withheld.MISMATCH if ratio_p < MISMATCH_P else None
    if changes:
        withheld = Withheld.CHANGED
    baseline, *others = settings
    looks = (sum(group.seen.n for group in groups.values()), planned, len(others))
    first, last = traffic.db.execute(DATES, [name]).fetchone()
    return LiveResult(
        experiment=name,
        variants=[
            live_summary(traffic, name, settings[v], groups[v], rules.alpha) for v in settings
        ],
        comparisons=[compare_groups((baseline, v), groups, looks, rules, withheld) for v in others],
        rules=rules,
        weights=weights,
        planned_users=planned,
        sample_ratio_p=ratio_p,
        changes=changes,
        is_uneven=answer_unevenly(list(groups.values())),
        strays=traffic.db.execute(STRAYS).fetchone()[0],
        damaged=traffic.damaged,
        first_request=first,
        last_request=last,
    )


def groups_in(traffic: Traffic, name: str, variants: list[str]) -> dict[str, Group]:
    groups = {variant: Group() for variant in variants}
    for variant, total, scores, failed in traffic.db.execute(PER_USER, [name]):
        if variant in groups:
            groups[variant].add(total, scores, failed)
    return groups


def changed_settings(setups: list[Setup]) -> list[str]:
    def flat(setup: Setup) -> Json:
        given = ((key, v) for v in setup.variants for key in v.settings() if key not in LOCAL)
        settings = {f"{key} of {v.name}": getattr(v, key) for key, v in given}
        return settings | {"weights": setup.weights, "planned users": setup.planned_users}

    first, *later = map(flat, setups)
    return sorted({k for other in later for k in first | other if first.get(k) != other.get(k)})


def compare_groups(
    names: Names, groups: Mapping[str, Group], looks: Looks, rules: Rules, withheld: Withheld | None
) -> LiveDifference:
    """Compare two variants' users. `withheld` is a reason that holds for every variant."""
    old, new = (groups[name] for name in names)
    if not withheld and min(old.seen.n, new.seen.n) < MINIMUM_USERS:
        withheld = Withheld.TOO_FEW
    gap = new.seen.mean - old.seen.mean if old.seen.n and new.seen.n else UNKNOWN
    t, df = welch(old.seen, new.seen) or (None, None)
    counted = LiveDifference(*names, gap, t, df, withheld)
    return counted if withheld else with_verdict(counted, old, new, looks, rules)


def with_verdict(
    counted: LiveDifference, old: Group, new: Group, looks: Looks, rules: Rules
) -> LiveDifference:
    users, planned, comparisons = looks

    def interval(before: Sums, after: Sums) -> tuple[float, float, float]:
        gap, error = after.mean - before.mean, guarded_error(before, after)
        multiplier, p = anytime(gap / error, users, planned, rules.alpha / comparisons)
        return max(-1.0, gap - multiplier * error), min(1.0, gap + multiplier * error), p

    low, high, p = interval(old.seen, new.seen)
    worst, best = interval(old.best, new.worst), interval(old.worst, new.best)
    verdict = agreed([(low, high), worst[:2], best[:2]], rules.margin / 100)
    least, most = new.worst.mean - old.best.mean, new.best.mean - old.worst.mean
    if verdict == "incomplete":
        # More users narrow the interval, but not the doubt that failures at this rate leave.
        will_pass = classify(least, most, rules.margin / 100) != "inconclusive"
        return replace(
            counted, withheld=Withheld.SOME_FAILURES if will_pass else Withheld.MANY_FAILURES
        )
    decided = replace(counted, verdict=verdict, low=low, high=high, p=min(1.0, p * comparisons))
    if verdict != "better":
        return decided
    holds = list(too_small(rules, counted.baseline, counted.estimate, least))
    return replace(decided, holds=holds, is_uneven=answer_unevenly([old, new]))


def live_summary(
    traffic: Traffic, name: str, variant: Variant, group: Group, alpha: float
) -> LiveVariant:
    totals = traffic.db.execute(PER_VARIANT, [name, variant.name]).fetchone()
    requests, errors, latency, tokens, with_tokens, cost, with_cost, served = totals
    seen = group.seen
    return LiveVariant(
        name=variant.name,
        requests=requests,
        errors=int(errors),
        served=int(served),
        outcome_share=group.outcomes / requests if requests else None,
        users_with_outcome=seen.n,
        rate=Rate(seen.mean, *wilson(seen.gained, seen.n, alpha)) if seen.n else Rate(),
        latency_mean=latency,
        tokens=int(tokens) if with_tokens >= served > 0 else None,
        cost=cost if with_cost >= served > 0 else None,
        settings=variant,
        users=group.users,
        outcomes=group.outcomes,
    )


def answer_unevenly(groups: list[Group]) -> bool:
    spans = [wilson(group.worst.n, group.users, 0.01) for group in groups if group.users]
    return bool(spans) and max(low for low, _ in spans) > min(high for _, high in spans)


class LiveReport(Report):
    """`own` is the header of a process that has the experiment at hand."""

    def __init__(
        self, paths: list[Path], name: str | None, rules: Rules, own: Json | None = None
    ) -> None:
        self._traffic = Traffic(paths)
        if own:
            self._traffic.add({"type": "live", **own})
        names = self._traffic.experiments()
        if name not in names and (name or len(names) != 1):
            held = listing(names) or "nothing yet"
            raise InputError(f"name one experiment with --experiment; these logs hold {held}")
        self._result = weigh_users(self._traffic, name or names[0], rules)

    def _rows(self) -> Iterable[Json]:
        return self._traffic.rows(self._result.experiment)

    def to_dict(self) -> Json:
        result, rules = self._result, self._result.rules
        return {
            "experiment": result.experiment,
            "variants": [live_variant_json(variant) for variant in result.variants],
            "comparisons": [live_difference_json(one, result) for one in result.comparisons],
            "planned_users": result.planned_users,
            "sample_ratio_p": result.sample_ratio_p,
            "rules": {"alpha": rules.alpha, "margin": rules.margin, "ship_at": rules.ship_at},
            "warnings": live_warnings(result),
            "first_request": result.first_request,
            "last_request": result.last_request,
        }

    def _blocks(self, full: bool) -> Blocks:
        result = self._result
        yield Text(f"Experiment {result.experiment}", "title")
        yield from verdicts(result)
        yield progress(result)
        yield live_bars(result)
        for warning in live_warnings(result):
            yield Text(warning, "warning")
        yield live_table(result)
        for one in result.comparisons:
            if one.t is not None:
                yield Text(
                    f"{one.variant}: Welch t = {one.t:.2f} on {one.df:.0f} degrees of freedom."
                )
        yield Appendix([variant.settings for variant in result.variants])
        looks = "allows any number of looks; t and each variant's own interval do not"
        yield Text(f"The interval on the difference {looks}.", "aside")


def live_variant_json(variant: LiveVariant) -> Json:
    figures = as_json(variant) | {"settings": variant.settings.as_json()}
    rate: Json = figures.pop("rate")
    return figures | rate


def live_difference_json(one: LiveDifference, result: LiveResult) -> Json:
    figures = as_json(one) | {"ship": one.ship, "holds": holds_of(one)}
    figures["difference"] = figures.pop("estimate")
    del figures["is_uneven"]
    return figures | {"withheld": why_withheld(one, result) if one.withheld else None}


def holds_of(one: LiveDifference) -> list[str]:
    return [*(hold.facts for hold in one.holds), *([UNEVEN] if one.is_uneven else [])]


def why_withheld(one: LiveDifference, result: LiveResult) -> str:
    by_name = {variant.name: variant for variant in result.variants}
    failed = "calls that failed gave no outcome, and could change it"
    match one.withheld:
        case Withheld.CHANGED:
            return f"settings changed midway ({', '.join(result.changes)}); start under a new name"
        case Withheld.MISMATCH:
            shares = result.weights.items()
            split = ", ".join(f"{v} {by_name[v].users:,} (planned {w:.0%})" for v, w in shares)
            return f"sample-ratio mismatch in users: {split}; look for lost logs or failed calls"
        case Withheld.TOO_FEW:
            old, new = (by_name[name].users_with_outcome for name in (one.baseline, one.variant))
            return (
                f"each variant needs {MINIMUM_USERS} users with an outcome ({old} and {new} so far)"
            )
        case Withheld.SOME_FAILURES:
            return f"{failed} for now"
    return f"{failed}; mend the failures, and start under a new name"


def live_warnings(result: LiveResult) -> list[str]:
    warnings = []
    if result.is_uneven:
        fact = "Users of some variants give an outcome more often than others"
        warnings.append(f"{fact}, so the scores may compare different kinds of user.")
    if result.strays:
        warnings.append(
            f"No request found for {count(result.strays, 'outcome')}; is a host's log missing?"
        )
    if result.damaged:
        warnings.append(f"Skipped {count(result.damaged, 'damaged line')} of the logs.")
    return warnings


def verdicts(result: LiveResult) -> Blocks:
    if len(result.comparisons) == 1:
        yield live_verdict(result.comparisons[0], result)
        return
    yield overall(result)
    for one in result.comparisons:
        block = live_verdict(one, result)
        is_decided = one.verdict != "better" and overall(result).tone != "undecided"
        yield Text(block.text, "", "" if one.ship or is_decided else block.advice)


def overall(result: LiveResult) -> Text:
    baseline = result.variants[0].name
    if winners := [one for one in result.comparisons if one.ship]:
        best = max(winners, key=lambda one: one.estimate).variant
        lead = f" Of the {len(winners)} that do, it gains most so far." if winners[1:] else ""
        return Text(f"{best} beats {baseline}.{lead}", "good", "Ship it.")
    if all(one.verdict in ("worse", "equivalent") for one in result.comparisons):
        return Text(f"No variant beats {baseline}.", "bad", f"Keep {baseline}.")
    return Text("No variant is ready to ship yet.", "undecided", f"Keep {baseline} for now.")


def live_verdict(one: LiveDifference, result: LiveResult) -> Text:
    if one.withheld:
        text = f"No verdict on {one.variant} against {one.baseline}: {why_withheld(one, result)}."
        will_pass = one.withheld in (Withheld.TOO_FEW, Withheld.SOME_FAILURES)
        return Text(text, "undecided", "Keep it running." if will_pass else "")
    before, rules = result.variants[0].rate.mean, result.rules
    claim = verdict_sentence(one.baseline, one.variant, one.verdict, rules.margin)
    text = f"{claim}: {estimate_text(one, rules.alpha)}. "
    text += plain_rates(one.variant, "scores", before, before + one.estimate)
    if holds := holds_of(one):
        return Text(text, "undecided", f"Keep {one.baseline} for now. Hold: {' '.join(holds)}")
    return advised(text, f"Keep {one.baseline}", one.verdict, "Keep it running.")


def progress(result: LiveResult) -> Text:
    users = sum(variant.users_with_outcome for variant in result.variants)
    planned = f"{result.planned_users:,} planned users ({users / result.planned_users:.0%})"
    text = f"{users:,} of the {planned} have an outcome."
    if result.first_request:
        text = f"From {result.first_request} to {result.last_request} (UTC): {text}"
    return Text(text)


def live_bars(result: LiveResult) -> Intervals:
    bars = []
    for one in result.comparisons:
        if not one.withheld:
            tone = "held" if holds_of(one) else one.verdict
            bars.append(Bar(one.variant, one.estimate, one.low, one.high, tone))
    return Intervals(bars, result.rules.margin / 100)


def live_table(result: LiveResult) -> Table:
    rows = []
    for one in result.variants:
        counts = [f"{n:,}" for n in (one.users, one.users_with_outcome, one.requests, one.errors)]
        rows.append([one.name, percent(one.rate.mean), rate_span(one.rate), *counts])
    interval = f"{confidence(result.rules.alpha)} interval"
    return Table(["", "mean", interval, "users", "with outcome", "requests", "errors"], rows)
