"""A judge's preference between free-text replies, corrected by people's blind ratings."""

from collections.abc import Sequence

from abkit.analysis.scorecard import mean
from abkit.base.records import Private, frozen
from abkit.base.stats import anytime, boundary, normal_isf, normal_sf, tango_z

DAMPING = 4  # Imaginary cases in which judge and rater are unrelated.
RATINGS = 30


@frozen
class Opinion:
    """The judge's own result."""

    difference: float
    low: float
    high: float
    verdict: str


@frozen
class Preference:
    """`agreement` and `order_changes` are shares of the rated and of the judged pairs."""

    judge: Opinion | None
    rated: int
    to_rate: int  # Before the ratings are used: looking sooner would spoil their interval.
    agreement: float | None
    order_changes: float | None
    longer_won: float | None
    worth: float | None = None  # The ratings that would be as good, without a judge.
    to_settle: Private[int | None] = None  # Further ratings, or 0 if all of them would not do.


@frozen
class Corrected:
    """Prediction-powered inference, damped for few ratings. docs/statistics.md has the method."""

    estimate: float
    low: float
    high: float
    p: float
    weight: float
    worth: float


def corrected(
    rated: Sequence[tuple[float, float]],
    unrated: Sequence[float],
    alpha: float,
    first_look: int | None,
    share: float = 1.0,
) -> Corrected:
    """`rated` holds the judge's value and the person's; `unrated` the judge's other values.

    Together they are this `share` of all the cases, and the others tie.
    """
    n, (judge, people) = len(rated), zip(*rated, strict=True)
    judge_mean, people_mean = mean(judge), mean(people)
    together = max(0.0, sum((j - judge_mean) * (y - people_mean) for j, y in rated))
    weight = together / (sum((j - judge_mean) ** 2 for j in judge) + DAMPING)
    estimate = max(-1.0, min(1.0, people_mean + weight * (mean([*judge, *unrated]) - judge_mean)))
    explained = weight * together / (sum((y - people_mean) ** 2 for y in people) + DAMPING)
    worth = n / (1 - explained * (1 - n / (n + len(unrated))))
    decided = share * max(mean([abs(y) for y in people]), abs(estimate))
    estimate *= share

    def z(truth: float) -> float:
        return abs(
            tango_z((decided + estimate) / 2, (decided - estimate) / 2, truth, worth / share)
        )

    critical, p = normal_isf(alpha / 2), 2 * normal_sf(z(0))
    if first_look and n > first_look:
        critical, p = anytime(z(0), n, first_look, alpha)
    low, high = (boundary(lambda truth: z(truth) <= critical, estimate, end) for end in (-1, 1))
    return Corrected(estimate, low, high, p, weight, worth)
