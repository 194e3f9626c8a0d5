"""How much mere wording matters: best less worst, beside what noise alone would give."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from abkit.scoring.table import ScoreTable, on_check
from abkit.stats import TIE, chi2_sf, known_mean, mean, normal_sf


@dataclass(frozen=True)
class Spread:
    """Of some rewordings' rates."""

    observed: float
    noise: float
    p: float
    wording_sd: float
    best: str
    worst: str
    cases: int


def wording_spread(rows: Sequence[Sequence[float]], names: Sequence[str]) -> Spread:
    """Each row is a case and each column a wording. On pass/fail the test is Cochran's Q."""
    n, m = len(rows), len(rows[0])
    means = [mean(column) for column in zip(*rows, strict=True)]
    between = n * sum((one - mean(means)) ** 2 for one in means)
    within = sum((score - mean(row)) ** 2 for row in rows for score in row)
    noise = max(0.0, within - between) / (n * (n - 1) * (m - 1))
    return Spread(
        observed=max(means) - min(means),
        noise=expected_range(m) * math.sqrt(noise),
        p=chi2_sf(n * (m - 1) * between / within, m - 1) if within > TIE else 1.0,
        wording_sd=math.sqrt(max(0.0, between / (n * (m - 1)) - noise)),
        best=names[means.index(max(means))],
        worst=names[means.index(min(means))],
        cases=n,
    )


def expected_range(draws: int) -> float:
    """The mean of largest minus smallest among standard normal draws."""
    points = (i / 20 for i in range(-200, 201))
    return sum(1 - normal_sf(x) ** draws - normal_sf(-x) ** draws for x in points) / 20


def spread_of(table: ScoreTable, check: str | None) -> Spread | None:
    """Of the valid rate or a check, on the units that every wording answered."""
    names, measure = table.experiment.names, on_check(check)
    rows = []
    for unit in table.units(*names):
        row = []
        for name in names:
            row.append(known_mean(v for n in unit for v in measure(table.columns[name][n])))
        if None not in row:
            rows.append([value or 0.0 for value in row])
    return wording_spread(rows, names) if len(rows) > 1 else None
