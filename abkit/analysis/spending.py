"""Time, tokens_used and cost: each variant's totals, the paired change in them, and a saving."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product

from abkit.analysis.difference import Pairing
from abkit.inputs.rules import Rules
from abkit.inputs.variants import Price
from abkit.models.cost import Spent, price_ends
from abkit.models.reply import NO_REPLY, PROMPT_FAULTS
from abkit.scoring.score import Score
from abkit.scoring.table import ScoreTable, Unit
from abkit.stats import TIE, Sums, known_mean, paired_t

Figure = Callable[[Spent, Price], float | None]
FEW = 0.05  # So small a share of the replies or pairs says nothing.


def tokens_used(spent: Spent, price: Price) -> float | None:
    return spent.tokens


def latency(spent: Spent, price: Price) -> float | None:
    return spent.latency


def time_taken(spent: Spent, price: Price) -> float | None:
    """Tries that failed take time too, or a variant that often fails would look fast."""
    return (spent.latency or 0) + spent.wasted if spent.wasted else spent.latency


GUARDED: dict[str, Figure] = {"cost": Spent.cost, "tokens": tokens_used, "latency": latency}
SAVED: dict[str, Figure] = {"cost": Spent.cost, "tokens": tokens_used, "latency": time_taken}


@dataclass(frozen=True)
class Usage:
    """Unknown is never zero: one unknown part makes a sum unknown."""

    served: int
    latency_median: float | None
    latency_p95: float | None
    seconds: float | None
    input_tokens: float | None
    output_tokens: float | None
    tokens: float | None
    cost: float | None


def total(values: Iterable[float | None]) -> float | None:
    """None if there are no values, or any is unknown."""
    parts = list(values)
    return None if not parts or None in parts else sum(filter(None, parts))


def usage_of(scores: Iterable[Score], price: Price) -> Usage:
    """A request that the server turned down has no usage to report, and is not billed."""
    turned_down = (*NO_REPLY, *PROMPT_FAULTS)
    served = [s.spent for s in scores if s.spent.input_tokens or s.kind not in turned_down]
    times = sorted(spent.latency for spent in served if spent.latency is not None)
    return Usage(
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
    """The paired change for each call in cost, tokens_used or latency, with its t interval."""

    baseline: float
    difference: float
    relative: float | None
    low: float | None
    high: float | None
    pairs: int

    @property
    def rise(self) -> float:
        """As a share of the baseline's figure, even if that is zero."""
        if self.relative is None:
            return math.inf if self.difference > 0 else 0.0
        return self.relative


def timed_apart(table: ScoreTable, *names: str) -> int:
    """The pairs whose replies come from different runs, unless they are very few."""
    apart = [a.origin != b.origin for a, b in zip(*map(table.all, names), strict=False)]
    return sum(apart) if sum(apart) > FEW * len(apart) else 0


def guarded_changes(pairing: Pairing) -> dict[str, Change | None]:
    """The least favourable change in each figure. Latency is compared only within one run."""
    changes = {}
    for name, figure in GUARDED.items():
        changes[name] = max(changes_in(pairing, figure), key=lambda c: c.rise, default=None)
    if timed_apart(pairing.table, *pairing.names):
        changes["latency"] = None
    return changes


def changes_in(pairing: Pairing, figure: Figure) -> list[Change]:
    """The change at each end of what is unknown of the prices."""
    table = pairing.table
    old, new = map(table.experiment.variant, pairing.names)
    prices = list(zip(price_ends(old.price), price_ends(new.price), strict=True))
    if (old.model, old.price) != (new.model, new.price):  # Each cache has a price of its own.
        prices = list(product(price_ends(old.price), price_ends(new.price)))
    is_cached = any(
        s.spent.cached_tokens or s.spent.cache_write_tokens for s in table.all(*pairing.names)
    )
    if figure is not Spent.cost or not is_cached:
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
    """At each end of what is unknown of the prices, the one that can be counted on first.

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
