"""Pure functions of paired scores. docs/statistics.md gives the reasons and the limits."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

UNKNOWN = math.nan  # It spreads through sums, passes no test, and is null in JSON.
ONE_SIDED = 1.645  # The z of a one-sided 5% test.
TIE = 1e-12  # Smaller differences are rounding, not disagreement.
PRIOR = 0.25  # A quarter of an imaginary disagreement, for a race and for live traffic.
UNSEEN = 3  # The rule of three: any sample can have missed so many total failures.
FUTILE = 0.02  # Give up below this predicted chance of a verdict.
ASSUMED_DISAGREEMENT = 0.2  # Before a run, guess that two prompts differ on this share of cases.


def mean(values: Sequence[float]) -> float:
    """Return the mean of one or more values."""
    return sum(values) / len(values)


def known_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not missing, if there are any."""
    known = [value for value in values if value is not None]
    return mean(known) if known else None


def is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def boundary(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """Return the point where a condition stops holding, by bisection."""
    for _ in range(80):
        if (middle := (inside + outside) / 2) in (inside, outside):
            break
        if holds(middle):
            inside = middle
        else:
            outside = middle
    return outside


def normal_sf(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


@cache
def normal_isf(tail: float) -> float:
    """Return the z with this upper tail."""
    return -NormalDist().inv_cdf(tail)


def incomplete_beta(a: float, b: float, x: float) -> float:
    """Return the regularised I_x(a, b), from the continued fraction in DLMF 8.17.22."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):  # The fraction converges fast on one side only.
        return 1 - incomplete_beta(b, a, 1 - x)
    fraction = 1.0
    for m in range(200, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)


def t_sf(t: float, df: float) -> float:
    tail = incomplete_beta(df / 2, 0.5, df / (df + t * t)) / 2
    return tail if t > 0 else 1 - tail


@cache
def t_isf(tail: float, df: float) -> float:
    """Return Student's t with this upper tail, for tails below a half."""
    return math.exp(boundary(lambda log_t: t_sf(math.exp(log_t), df) > tail, -40, 40))


def chi2_sf(x: float, df: int) -> float:
    """Return the upper tail of the chi-squared distribution.

    For whole degrees of freedom the upper tail is a finite sum of Poisson-like terms.
    """
    if x <= 0:
        return 1.0
    half, odd = x / 2, df % 2
    powers = (k + odd / 2 for k in range(df // 2))
    terms = (math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(1.0, sum(terms) + odd * math.erfc(math.sqrt(half)))


def wilson(successes: float, n: int, alpha: float = 0.05) -> tuple[float, float]:
    """Return Wilson's interval for a rate. It stays honest at 0% and 100%.

    >>> [round(end, 3) for end in wilson(0, 10)]
    [0.0, 0.278]
    """
    z = normal_isf(alpha / 2)
    centre = successes + z * z / 2
    reach = z * math.sqrt(max(0.0, successes * (n - successes) / n) + z * z / 4)
    low, high = (centre - reach) / (n + z * z), (centre + reach) / (n + z * z)
    return (low if successes > 0 else 0.0), (high if successes < n else 1.0)


@dataclass(slots=True)
class Sums:
    """All that the paired test needs to know about the per-case differences."""

    n: int = 0
    wins: int = 0
    losses: int = 0
    gained: float = 0.0
    lost: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, differences: Iterable[float]) -> "Sums":
        sums = cls()
        for difference in differences:
            sums.add(difference)
        return sums

    def add(self, difference: float) -> None:
        self.n += 1
        if difference >= TIE:
            self.wins += 1
            self.gained += difference
        elif difference <= -TIE:
            self.losses += 1
            self.lost -= difference
        self.squares += difference * difference

    @property
    def mean(self) -> float:
        return (self.gained - self.lost) / self.n

    @property
    def spread(self) -> float:
        """Return the sum of the squared deviations from the mean."""
        return max(0.0, self.squares - self.n * self.mean**2)

    @property
    def step(self) -> float:
        """Return the typical size of a disagreement, which is 1 for pass/fail.

        It is also 1 where small gains are few.
        """
        moved = self.gained + self.lost
        return min(1.0, (self.squares + UNSEEN) / moved) if moved else 1.0

    @property
    def graded(self) -> bool:
        """Say whether some difference is less than a whole pass or fail."""
        return self.gained + self.lost - self.squares > 1e-9


@dataclass(frozen=True)
class Level:
    """The amount of evidence that a verdict takes."""

    alpha: float = 0.05
    comparisons: int = 1  # Bonferroni's correction.
    planned: int | None = None  # The most cases, if the run may stop after any of them.

    def critical(self, n: int) -> float:
        if self.planned is None:
            return normal_isf(self.alpha / self.comparisons / 2)
        # A random walk touches a line about twice as often as it ends beyond it.
        return normal_isf(self.alpha / self.comparisons / 4) * math.sqrt(self.planned / n)

    def p(self, z: float, n: int) -> float:
        if self.planned is None:
            return min(1.0, 2 * self.comparisons * normal_sf(abs(z)))
        return min(1.0, 4 * self.comparisons * normal_sf(abs(z) * math.sqrt(n / self.planned)))


def null_variance(wins: float, losses: float, x: float) -> float:
    """Return Tango's variance of one difference, from win and loss shares, if the truth is x."""
    if x < 0:
        return null_variance(losses, wins, -x)
    k = (2 - wins + losses) * x - wins - losses
    return (math.sqrt(k * k + 8 * losses * x * (1 - x)) - k) / 2 + x * (1 - x)


def paired_z(sums: Sums, truth: float = 0.0) -> float:
    """Return the evidence against a true difference of `truth`.

    At zero, on pass/fail, McNemar's z.
    """
    step = sums.step
    return tango_z(sums.gained / (sums.n * step), sums.lost / (sums.n * step), truth / step, sums.n)


def tango_z(wins: float, losses: float, x: float, n: float) -> float:
    lead = wins - losses - x
    if lead == 0:
        return 0.0
    variance = null_variance(wins, losses, x) if abs(x) < 1 else 0.0
    return lead * math.sqrt(n / variance) if variance > 0 else math.copysign(math.inf, lead)


def paired_side(sums: Sums, level: Level) -> int:
    """Return +1 or -1 if the data show a difference in that direction, else 0."""
    z = paired_z(sums)
    return int(math.copysign(1, z)) if level.p(z, sums.n) < level.alpha else 0


def paired_interval(sums: Sums, level: Level) -> tuple[float, float]:
    """Return every true difference that the test does not reject. On pass/fail, Tango's interval.

    >>> [round(end, 3) for end in paired_interval(Sums.of([0] * 25), Level())]
    [-0.133, 0.133]
    """
    if not sums.n:
        return math.nan, math.nan
    critical, side = level.critical(sums.n), paired_side(sums, level)

    def plausible(truth: float) -> bool:
        return abs(paired_z(sums, truth)) <= critical

    def end(direction: int) -> float:
        # The p-value decides which side of zero to search, so rounding cannot part the two.
        if side == -direction:
            return boundary(plausible, sums.mean, side * math.ulp(0))
        return boundary(plausible, sums.mean if side else 0.0, direction)

    return end(-1), end(+1)


def futile(sums: Sums, level: Level) -> bool:
    """Say whether a verdict by the last planned case has become very unlikely."""
    if level.planned is None or sums.n >= level.planned:
        return False
    done = sums.n / level.planned
    shortfall = level.critical(level.planned) * math.sqrt(done) - abs(paired_z(sums))
    return normal_sf(shortfall / math.sqrt(1 - done)) < FUTILE


@dataclass(frozen=True)
class TTest:
    """Student's paired test, with its interval."""

    t: float | None = None  # None where the values do not vary.
    p: float | None = None
    low: float | None = None
    high: float | None = None


def paired_t(sums: Sums, alpha: float = 0.05) -> TTest:
    if sums.n < 2:
        return TTest()
    if sums.spread <= 1e-10 * sums.squares or not sums.wins + sums.losses:
        return TTest(low=sums.mean, high=sums.mean)
    error, df = math.sqrt(sums.spread / (sums.n - 1) / sums.n), sums.n - 1
    t, reach = sums.mean / error, t_isf(alpha / 2, df) * error
    return TTest(t, 2 * t_sf(abs(t), df), sums.mean - reach, sums.mean + reach)


def cases_needed(
    effect: float,
    mean_square: float,
    critical: float,
    power: float = 0.8,
    graded: bool = False,
    margin: float = 0.0,
) -> int:
    """Count the cases that find `effect`, or with a margin, that show no loss of that size.

    `mean_square` is the mean squared difference; on pass/fail, the share of cases that disagree.

    >>> cases_needed(0.10, 0.2, normal_isf(0.025))
    155
    """
    mean_square = max(mean_square, effect**2 if graded else abs(effect))
    noise = normal_isf(1 - power) * math.sqrt(mean_square - effect**2)
    variance = null_variance((mean_square + effect) / 2, (mean_square - effect) / 2, -margin)
    n = 1.0
    for _ in range(40 if graded else 1):  # The unseen failures' weight depends on n itself.
        null = mean_square + UNSEEN / n if graded else variance
        estimate = ((critical * math.sqrt(null) + noise) / (effect + margin)) ** 2
        n = math.sqrt(n * estimate) if graded else estimate
    return math.ceil(n - 1e-9)


def smallest_effect(needed: Callable[[float], int], cases: int) -> float | None:
    """Return the smallest effect that this many cases find, or None if they can find none."""
    if needed(1.0) > cases:
        return None
    return boundary(lambda effect: needed(effect) > cases, 1e-6, 1.0)


def anytime(z: float, users: int, planned: int, alpha: float) -> tuple[float, float]:
    """Return the critical multiple and the p-value that allow any number of looks."""
    r = users / planned * (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha)))
    multiplier = math.sqrt((1 + 1 / r) * math.log((1 + r) / alpha**2))
    return multiplier, min(1.0, math.sqrt(1 + r) * math.exp(-z * z * r / (2 + 2 * r)))
