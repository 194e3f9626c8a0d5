"""How many cases an experiment needs, what a given number can find, and what that will take."""

import math

from abkit.analysis.findings import Findings
from abkit.analysis.summary import total
from abkit.base.errors import InputError
from abkit.base.options import check_options, option
from abkit.base.records import Inline, frozen
from abkit.base.stats import cases_needed, smallest_effect
from abkit.running.rules import CallOptions, Rules

ASSUMED_DISAGREEMENT = 0.2
FREE_TIER = 50  # Calls a day.
# Shares of the cases that a variant runs, on average, in `tests/simulations.py`.
RUN_IF_STOPPING = 0.69  # Under --stop-early, when the gain is the one planned for.
RUN_IF_RACING = 0.26  # In a race of equals, for each but the leader and the baseline.


@frozen
class Question:
    """What `plan` is asked."""

    effect: float | None = option(None, "POINTS", "the difference to detect", 0.0, 100)
    cases: int | None = option(None, "N", "or the reverse: what this many cases can detect", 1)
    power: float = option(0.8, "P", "the chance of detecting it", 0.5, 0.999)
    variants: int | None = option(None, "N", "prompts besides the baseline (1)", 1, 1000)
    disagreement: float | None = option(
        None, "SHARE", "cases that one prompt passes and the other fails (0.2)", 0.0, 1
    )
    pilot: str | None = option(None, "LOG", "take disagreement, cost and time from this run")
    max_calls: int = option(FREE_TIER, "N", "the daily quota", 1)

    def __post_init__(self) -> None:
        for name in ("power", "disagreement"):  # 80 and 0.8 both mean 80%.
            if 1 < (getattr(self, name) or 0) <= 100:
                object.__setattr__(self, name, getattr(self, name) / 100)
        check_options(self)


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


@frozen
class Plan:
    """With a pilot that used --unit, `cases` counts units."""

    cases: int
    effect: float | None
    forecast: Inline[Forecast]
    power: float
    variants: int
    disagreement: float
    graded: bool
    gate_margin: float | None
    stop_early: bool
    alpha: float
    pilot_pairs: int | None
    unit: str | None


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


def plan(
    question: Question, rules: Rules, pace: CallOptions, pilot: Findings | None = None
) -> Plan:
    """With a pilot's report, its disagreement, cost and latency replace the assumptions."""
    gate = rules.margin / 100 if rules.fail_if == "unproven" else 0.0
    effect = None if question.effect is None else question.effect / 100
    if effect is None and question.cases is None and gate:
        effect = 0.0
    if (effect is None) == (question.cases is None) or (
        effect is not None and effect + gate < 1e-5
    ):
        raise InputError("give either --effect POINTS (above 0) or --cases N, as in --effect 10")
    compared = [d.contrast for d in pilot.comparisons if d.contrast.pairs] if pilot else []
    if pilot and not compared:
        raise InputError("the pilot has no whole pair; finish it first")
    variants = question.variants or len(compared) or 1
    graded = any(c.graded for c in compared)
    spread = question.disagreement
    if spread is None:
        spread = max((c.mean_square for c in compared), default=ASSUMED_DISAGREEMENT)
    elif not graded and spread < (effect or 0):
        raise InputError("a gain needs that many cases to differ; raise --disagreement")
    critical = rules.level(variants, 1).critical(1)

    def needed(size: float) -> int:
        return cases_needed(size, spread, critical, question.power, graded, gate)

    cases = question.cases or needed(effect or 0)
    effect = smallest_effect(needed, cases) if effect is None else effect
    each = pilot.run.repeats * pilot.run.cases / pilot.run.units if pilot else 1
    calls = round(cases * (variants + 1) * each)
    cost, seconds = scaled_up(calls, pace, pilot)
    return Plan(
        cases,
        effect,
        forecast(calls, cost, seconds, variants + 1, rules, question.max_calls),
        question.power,
        variants,
        spread if graded else max(spread, effect or 0),
        graded,
        gate or None,
        rules.stop_early,
        rules.alpha,
        min((c.pairs for c in compared), default=None),
        pilot.rules.unit if pilot else None,
    )


def scaled_up(
    calls: int, pace: CallOptions, pilot: Findings | None
) -> tuple[float | None, float | None]:
    """A pilot's cost and time for each reply, its judging included, scaled to the full run."""
    sources = [variant.usage for variant in pilot.variants] if pilot else []
    replies = sum(source.served for source in sources)
    sources += [pilot.judge.usage] if pilot and pilot.judge else []

    def scaled(figure: str) -> float | None:
        whole = total(getattr(source, figure) for source in sources)
        return None if not replies or whole is None else whole / replies * calls

    busy = scaled("seconds")
    times = [
        busy and busy / pace.concurrency,
        pace.rpm and (scaled("served") or calls) / pace.rpm * 60,
    ]
    return scaled("cost"), max(filter(None, times), default=None)
