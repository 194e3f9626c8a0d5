"""What a run of some size can hope to find, and the calls, cost and days that it will take."""

import math
from functools import partial

from abkit.base.records import frozen
from abkit.base.stats import cases_needed, smallest_effect
from abkit.base.text import count
from abkit.running.rules import Rules
from abkit.running.spec import RunSpec

ASSUMED_DISAGREEMENT = 0.2
FREE_TIER = 50  # Calls a day.
# Shares of the cases that a variant runs, on average, in `tests/simulations.py`.
RUN_IF_STOPPING = 0.69  # Under --stop-early, when the gain is the one planned for.
RUN_IF_RACING = 0.26  # In a race of equals, for each but the leader and the baseline.


@frozen
class Forecast:
    """`calls`, `cost` and `seconds` are those of a run that goes to its end."""

    calls: int
    cost: float | None
    seconds: float | None
    expected_calls: int
    expected_cost: float | None
    daily_calls: int
    days: int


def forecast(
    calls: int, cost: float | None, seconds: float | None, prompts: int, rules: Rules, quota: int
) -> Forecast:
    share = RUN_IF_STOPPING if rules.stop_early else 1.0
    if rules.pick_best:
        share *= (2 + RUN_IF_RACING * (prompts - 2)) / prompts
    expected = math.ceil(calls * share)
    return Forecast(
        calls, cost, seconds, expected, cost and cost * share, quota, math.ceil(expected / quota)
    )


def outlook(spec: RunSpec) -> str:
    size = count(spec.units, "unit" if spec.rules.unit else "case")
    if not spec.pairs:
        return size
    critical = spec.rules.level(len(spec.pairs), 1).critical(1)
    needed = partial(cases_needed, mean_square=ASSUMED_DISAGREEMENT, critical=critical)
    if spec.rules.saves and (margin := spec.rules.margin / 100):
        proof = f"to show an equal variant within {spec.rules.margin:g} points takes about"
        often, seldom = (needed(0, mean_square=share, margin=margin) for share in (0.2, 0.05))
        return f"{size}; {proof} {often:,} if the two disagree on 20%, or {seldom:,} on 5%"
    if (effect := smallest_effect(needed, spec.units)) is None:
        return f"{size} cannot detect any difference"
    return f"{size} can detect a difference of about {effect * 100:.0f} points"
