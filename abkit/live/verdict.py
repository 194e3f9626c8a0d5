"""Live traffic to a verdict. The user is the unit: a hundred requests are still one opinion."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from abkit.analysis.holds import too_small
from abkit.analysis.pairing import Rate, agreed, classify
from abkit.inputs.rules import Rules
from abkit.inputs.variants import ENDPOINT_SETTINGS, Variant
from abkit.jsondata import UNKNOWN, Inline, Json, Private, Record, picked
from abkit.live.store import Setup, Traffic
from abkit.scoring.table import Names
from abkit.stats import PRIOR, Sums, anytime, chi2_sf, wilson
from abkit.text import count

MINIMUM_USERS = 30  # With an outcome, in each arm: the method is a large-sample one.
MISMATCH_P = 0.001
# Hosts may reach the same model by different addresses, keys and prices.
LOCAL = (*ENDPOINT_SETTINGS, "price")
PER_USER = """SELECT variant, total(score), count(score), total(kind = 'error' AND score IS NULL)
FROM joined WHERE experiment = ? GROUP BY variant, user, CASE WHEN user IS NULL THEN id END"""
DATES = """SELECT date(min(min(time), 8e9), 'unixepoch'), date(min(max(time), 8e9), 'unixepoch')
FROM request WHERE experiment = ?"""
Looks = tuple[int, int, int]  # The users so far, those planned, and the comparisons.
PER_VARIANT = """SELECT count(*), total(kind = 'error'), avg(latency),
total(input_tokens + output_tokens), count(input_tokens + output_tokens), total(cost), count(cost),
total(kind IN ('ok', 'cut_off', 'refusal')) FROM request WHERE experiment = ? AND variant = ?"""


def welch(a: Sums, b: Sums) -> tuple[float, float] | None:
    """Welch's t for b minus a and its degrees of freedom, if the values vary at all."""
    if min(a.n, b.n) < 2 or a.spread + b.spread <= 1e-10 * (a.squares + b.squares):
        return None
    va, vb = (arm.spread / (arm.n * (arm.n - 1)) for arm in (a, b))
    df = (va + vb) ** 2 / (va**2 / (a.n - 1) + vb**2 / (b.n - 1))
    return (b.mean - a.mean) / math.sqrt(va + vb), df


def guarded_error(a: Sums, b: Sums) -> float:
    """A standard error that does not trust a small arm which has seen no failure yet."""
    separate = sum((arm.spread + PRIOR) / (arm.n * (arm.n - 1)) for arm in (a, b))
    pooled = (a.spread + b.spread) / (a.n + b.n - 2) * (1 / a.n + 1 / b.n)
    return math.sqrt(max(separate, pooled))


def sample_ratio_p(users: Sequence[int], weights: Sequence[float]) -> float:
    """The chance of a split at least this far from the planned one."""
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


class LiveVariant(Record):
    """One variant by itself."""

    name: str
    requests: int
    errors: int
    served: int
    outcomes: int
    outcome_share: float | None
    users_with_outcome: int
    rate: Inline[Rate]
    latency_mean: float | None
    tokens: int | None
    cost: float | None
    settings: Variant
    users: int


class LiveContrast(Record):
    """One variant against the baseline. `withheld` says why there is no verdict."""

    baseline: str
    variant: str
    difference: float
    t: float | None
    df: float | None
    withheld: str | None
    ship: bool = False
    verdict: str = "withheld"
    low: float = UNKNOWN
    high: float = UNKNOWN
    p: float = UNKNOWN
    holds: list[str] = field(default_factory=list)
    will_pass: Private[bool] = False  # More users can end the withholding.


class LiveFindings(Record):
    """As JSON, this is the report."""

    experiment: str
    variants: list[LiveVariant]
    comparisons: list[LiveContrast]
    planned_users: int
    sample_ratio_p: float
    rules: dict[str, float]
    warnings: list[str]
    first_request: str | None
    last_request: str | None


def weigh_users(traffic: Traffic, name: str, setups: list[Setup], rules: Rules) -> LiveFindings:
    settings = {variant.name: variant for setup in setups for variant in setup.variants}
    groups = {variant: Group() for variant in settings}
    for variant, *figures in traffic.db.execute(PER_USER, [name]):
        if variant in groups:
            groups[variant].add(*figures)

    weights, planned = setups[0].weights, setups[0].planned_users
    ratio_p = sample_ratio_p([groups[variant].users for variant in weights], list(weights.values()))
    withheld = None
    if changes := changed_settings(setups):
        withheld = f"settings changed midway ({', '.join(changes)}); start under a new name"
    elif ratio_p < MISMATCH_P:
        split = ", ".join(f"{v} {groups[v].users:,} (planned {w:.0%})" for v, w in weights.items())
        withheld = f"sample-ratio mismatch in users: {split}; look for lost logs or failed calls"

    baseline, *others = settings
    looks = (sum(group.seen.n for group in groups.values()), planned, len(others))
    first, last = traffic.db.execute(DATES, [name]).fetchone()
    totals = {v: traffic.db.execute(PER_VARIANT, [name, v]).fetchone() for v in settings}
    return LiveFindings(
        experiment=name,
        variants=[summary_of(settings[v], groups[v], totals[v], rules.alpha) for v in settings],
        comparisons=[compare_groups((baseline, v), groups, looks, rules, withheld) for v in others],
        planned_users=planned,
        sample_ratio_p=ratio_p,
        rules=picked(rules, "alpha margin ship_at"),
        warnings=list(warnings_about(traffic, list(groups.values()))),
        first_request=first,
        last_request=last,
    )


def changed_settings(setups: list[Setup]) -> list[str]:
    def flat(setup: Setup) -> Json:
        given = ((key, v) for v in setup.variants for key in v.settings() if key not in LOCAL)
        settings = {f"{key} of {v.name}": getattr(v, key) for key, v in given}
        return settings | {"weights": setup.weights, "planned users": setup.planned_users}

    first, *later = map(flat, setups)
    return sorted({k for other in later for k in first | other if first.get(k) != other.get(k)})


def compare_groups(
    names: Names, groups: Mapping[str, Group], looks: Looks, rules: Rules, withheld: str | None
) -> LiveContrast:
    (a, b), (users, planned, comparisons) = (groups[name] for name in names), looks
    if too_few := not withheld and min(a.seen.n, b.seen.n) < MINIMUM_USERS:
        so_far = f"{a.seen.n} and {b.seen.n} so far"
        withheld = f"each variant needs {MINIMUM_USERS} users with an outcome ({so_far})"
    difference = b.seen.mean - a.seen.mean if a.seen.n and b.seen.n else UNKNOWN
    t, df = welch(a.seen, b.seen) or (None, None)
    contrast = LiveContrast(*names, difference, t, df, withheld, will_pass=too_few)
    if withheld:
        return contrast

    def interval(old: Sums, new: Sums) -> tuple[float, float, float]:
        gap, error = new.mean - old.mean, guarded_error(old, new)
        multiplier, p = anytime(gap / error, users, planned, rules.alpha / comparisons)
        return max(-1.0, gap - multiplier * error), min(1.0, gap + multiplier * error), p

    readings = [interval(a.seen, b.seen), interval(a.best, b.worst), interval(a.worst, b.best)]
    verdict = agreed((reading[:2] for reading in readings), rules.margin / 100)
    if verdict == "incomplete":
        # More users narrow the interval, but not the doubt that failures at this rate leave.
        least, most = b.worst.mean - a.best.mean, b.best.mean - a.worst.mean
        will_pass = classify(least, most, rules.margin / 100) != "inconclusive"
        why = "calls that failed gave no outcome, and could change it"
        why += " for now" if will_pass else "; mend the failures, and start under a new name"
        return replace(contrast, withheld=why, will_pass=will_pass)
    holds = []
    if verdict == "better":
        small = too_small(rules, difference, b.worst.mean - a.best.mean)
        holds = [hold.reason for hold in small]
        if answer_unevenly([a, b]):
            holds += ["its users give an outcome more or less often: record one for every request"]
    low, high, p = readings[0]
    ship = verdict == "better" and not holds
    figures = replace(contrast, low=low, high=high, p=min(1.0, p * comparisons))
    return replace(figures, ship=ship, verdict=verdict, holds=holds)


def summary_of(variant: Variant, group: Group, totals: Sequence[Any], alpha: float) -> LiveVariant:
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
        **picked(group, "users outcomes"),
    )


def answer_unevenly(groups: list[Group]) -> bool:
    spans = [wilson(group.worst.n, group.users, 0.01) for group in groups if group.users]
    return bool(spans) and max(low for low, _ in spans) > min(high for _, high in spans)


def warnings_about(traffic: Traffic, groups: list[Group]) -> Iterator[str]:
    if answer_unevenly(groups):
        fact = "Users of some variants give an outcome more often than others"
        yield f"{fact}, so the scores may compare different kinds of user."
    query = "SELECT count(*) FROM outcome WHERE id NOT IN (SELECT id FROM request)"
    if strays := traffic.db.execute(query).fetchone()[0]:
        yield f"No request found for {count(strays, 'outcome')}; is a host's log missing?"
    if traffic.damaged:
        yield f"Skipped {count(traffic.damaged, 'damaged line')} of the logs."
