"""Pure statistics of two unpaired groups of users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from abkit.base.stats import PRIOR, TIE, chi2_sf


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
