"""The tails and quantiles that the tests need."""

import math
from collections.abc import Callable
from functools import cache


def boundary(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """The point where a condition stops holding, by bisection."""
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
    return boundary(lambda z: normal_sf(z) > tail, -40, 40)


def incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised I_x(a, b), from the continued fraction in DLMF 8.17.22."""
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
    """Student's t with this upper tail, for tails below a half."""
    return math.exp(boundary(lambda log_t: t_sf(math.exp(log_t), df) > tail, -40, 40))


def chi2_sf(x: float, df: int) -> float:
    """For whole degrees of freedom the upper tail is a finite sum of Poisson-like terms."""
    if x <= 0:
        return 1.0
    half, odd = x / 2, df % 2
    powers = (k + odd / 2 for k in range(df // 2))
    terms = (math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(1.0, sum(terms) + odd * math.erfc(math.sqrt(half)))
