"""Live traffic to a verdict. The user is the unit: a hundred requests are still one opinion."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from abkit.analysis.contest import Rate, agreed, classify
from abkit.analysis.holds import too_small
from abkit.analysis.scorecard import Names
from abkit.base.records import UNKNOWN, Inline, Json, Private, frozen, picked
from abkit.base.stats import PRIOR, TIE, anytime, chi2_sf, wilson
from abkit.base.text import count
from abkit.extras.live.store import Setup, Traffic
from abkit.inputs.variants import ENDPOINT_SETTINGS, Variant
from abkit.running.rules import Rules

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


@dataclass(slots=True)
class Arm:
    """A running mean and sum of squared deviations (Welford)."""

    n: int = 0
    mean: float = 0.0
    squares: float = 0.0

    def add(self, value: float) -> None:
        self.n += 1
        gap = value - self.mean
        self.mean += gap / self.n
        self.squares += gap * (value - self.mean)


def welch(a: Arm, b: Arm) -> tuple[float, float] | None:
    """Welch's t for b minus a and its degrees of freedom, if the values vary at all."""
    if min(a.n, b.n) < 2 or a.squares + b.squares < TIE:
        return None
    va, vb = (arm.squares / (arm.n * (arm.n - 1)) for arm in (a, b))
    df = (va + vb) ** 2 / (va**2 / (a.n - 1) + vb**2 / (b.n - 1))
    return (b.mean - a.mean) / math.sqrt(va + vb), df


def guarded_error(a: Arm, b: Arm) -> float:
    """A standard error that does not trust a small arm which has seen no failure yet."""
    separate = sum((arm.squares + PRIOR) / (arm.n * (arm.n - 1)) for arm in (a, b))
    pooled = (a.squares + b.squares) / (a.n + b.n - 2) * (1 / a.n + 1 / b.n)
    return math.sqrt(max(separate, pooled))


def sample_ratio_p(users: Sequence[int], weights: Sequence[float]) -> float:
    """The chance of a split at least this far from the planned one."""
    planned = [sum(users) * weight / sum(weights) for weight in weights]
    chi2 = sum((seen - due) ** 2 / due for seen, due in zip(users, planned, strict=True) if due)
    return chi2_sf(chi2, len(users) - 1)


@dataclass
class Group:
    """A variant's users: as seen, and with each failed call as the worst and the best outcome."""

    seen: Arm = field(default_factory=Arm)
    worst: Arm = field(default_factory=Arm)
    best: Arm = field(default_factory=Arm)
    users: int = 0
    outcomes: int = 0

    def add(self, total: float, scores: int, failed: float) -> None:
        self.users, self.outcomes = self.users + 1, self.outcomes + scores
        if scores:
            self.seen.add(total / scores)
        if scores or failed:
            self.worst.add(total / (scores + failed))
            self.best.add((total + failed) / (scores + failed))


@frozen
class LiveVariant:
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


@frozen
class LiveContrast:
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


@frozen
class LiveFindings:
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
    pairs = [(baseline, variant) for variant in others]
    return LiveFindings(
        experiment=name,
        variants=[variant_figures(traffic, name, settings[v], groups[v], rules) for v in settings],
        comparisons=[compare_groups(pair, groups, looks, rules, withheld) for pair in pairs],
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

    def interval(old: Arm, new: Arm) -> tuple[float, float, float]:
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


def variant_figures(
    traffic: Traffic, name: str, variant: Variant, group: Group, rules: Rules
) -> LiveVariant:
    row, arm = traffic.db.execute(PER_VARIANT, [name, variant.name]).fetchone(), group.seen
    requests, errors, latency, tokens, with_tokens, cost, with_cost, served = row
    return LiveVariant(
        variant.name,
        requests,
        int(errors),
        int(served),
        group.outcomes,
        group.outcomes / requests if requests else None,
        arm.n,
        Rate(arm.mean, *wilson(arm.mean * arm.n, arm.n, rules.alpha)) if arm.n else Rate(),
        latency,
        int(tokens) if with_tokens >= served > 0 else None,
        cost if with_cost >= served > 0 else None,
        variant,
        group.users,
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
