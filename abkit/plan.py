"""Work out how many cases an experiment needs, and how many calls and days that will take."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from abkit.analysis.summary import Totals, judge_use, total
from abkit.errors import InputError
from abkit.holds.decision import Result
from abkit.inputs.experiment import Experiment
from abkit.inputs.options import CallOptions, Rules, option
from abkit.jsondata import Json
from abkit.reports.document import Blocks, Text
from abkit.reports.report import Report
from abkit.stats import ASSUMED_DISAGREEMENT, cases_needed, smallest_effect
from abkit.text import count, duration

FREE_TIER = 50  # Calls a day.
# Shares of the cases that a variant runs, on average, in `tests/simulations.py`.
RUN_IF_STOPPING = 0.69  # Under --stop-early, when the gain is the one planned for.
RUN_IF_RACING = 0.26  # In a race of equals, for each but the leader and the baseline.


@dataclass(frozen=True)
class Forecast:
    """`calls`, `cost` and `seconds` are those of a run that goes to its end."""

    calls: int
    cost: float | None
    expected_calls: int
    expected_cost: float | None
    daily_calls: int
    days: int
    has_quota: bool  # The user gave one.
    seconds: float | None = None


def forecast(
    calls: int, cost: float | None, prompts: int, rules: Rules, quota: int | None
) -> Forecast:
    """Return what is likely to be used, once early stops and a race have saved their share."""
    share = RUN_IF_STOPPING if rules.stop_early else 1.0
    if rules.pick_best:
        share *= (2 + RUN_IF_RACING * (prompts - 2)) / prompts
    likely = math.ceil(calls * share)
    daily = quota or FREE_TIER
    days = math.ceil(likely / daily)
    return Forecast(calls, cost, likely, cost and cost * share, daily, days, quota is not None)


@dataclass(frozen=True)
class PlanOptions:
    """What `plan` is asked. For a chance or a share, 80 and 0.8 both mean 80%."""

    effect: float | None = option("POINTS", "the difference to detect", 0.0, 100)
    cases: int | None = option("N", "or the reverse: what this many cases can detect", 1)
    power: float = option("P", "the chance of detecting it", 0.5, 0.999, default=0.8)
    variants: int | None = option("N", "prompts besides the baseline (1)", 1, 1000)
    disagreement: float | None = option("SHARE", "cases that only one prompt passes (0.2)", 0.0, 1)
    pilot: str | None = option("LOG", "take disagreement, cost and time from this run")
    max_calls: int | None = option("N", "your daily quota, to be told the days", 1)


@dataclass(frozen=True)
class Pilot:
    """What a plan takes from an earlier run. The defaults are what it assumes without one."""

    variants: int = 1
    disagreement: float = ASSUMED_DISAGREEMENT
    graded: bool = False
    pairs: int | None = None
    unit: str | None = None
    calls_a_unit: float = 1
    cost_a_reply: float | None = None  # These three take in its judging.
    seconds_a_reply: float | None = None
    requests_a_reply: float = 1


def pilot_from(result: Result) -> Pilot:
    """Take the rates and costs from a pilot run, which needs at least one whole pair."""
    compared = [d.difference for d in result.decisions if d.difference.pairs]
    if not compared:
        raise InputError("the pilot has no whole pair; finish it first")
    experiment, judge = result.experiment, judge_use(result.table)
    usages = [variant.usage for variant in result.variants]
    cost, seconds, requests = for_each_reply(usages, judge.usage if judge else None)
    return Pilot(
        variants=len(compared),
        disagreement=max(one.mean_square for one in compared),
        graded=any(one.graded for one in compared),
        pairs=min(one.pairs for one in compared),
        unit=result.rules.unit,
        calls_a_unit=experiment.repeats * len(experiment.cases) / experiment.units,
        cost_a_reply=cost,
        seconds_a_reply=seconds,
        requests_a_reply=requests or 1,
    )


def for_each_reply(variants: list[Totals], judge: Totals | None) -> list[float | None]:
    """Return the cost, the seconds and the requests, with those of its judging."""
    replies = sum(usage.served for usage in variants)
    usages = [*variants, judge] if judge else variants
    wholes = map(total, zip(*((one.cost, one.seconds, one.served) for one in usages), strict=True))
    return [whole / replies if replies and whole is not None else None for whole in wholes]


@dataclass(frozen=True)
class Plan:
    """The cases and calls that a question takes. With a pilot's unit, `cases` counts units."""

    cases: int
    effect: float | None
    forecast: Forecast
    power: float
    variants: int
    disagreement: float
    gate_margin: float | None
    rules: Rules
    pilot: Pilot


def plan_for(question: PlanOptions, rules: Rules, pace: CallOptions, pilot: Pilot) -> Plan:
    """Return the cases for an effect, or the effect for some cases."""
    margin = rules.margin / 100 if rules.prove else 0.0
    effect = (question.effect or 0) / 100
    check_question(question, effect + margin, pilot)
    variants = question.variants or pilot.variants
    spread = pilot.disagreement if question.disagreement is None else question.disagreement
    critical = rules.level(variants, 1).critical(1)

    def needed(size: float) -> int:
        return cases_needed(size, spread, critical, question.power, pilot.graded, margin)

    cases = question.cases or needed(effect)
    found = smallest_effect(needed, cases) if question.cases else effect
    calls = round(cases * (variants + 1) * pilot.calls_a_unit)
    cost = pilot.cost_a_reply and pilot.cost_a_reply * calls
    ahead = forecast(calls, cost, variants + 1, rules, question.max_calls)
    return Plan(
        cases=cases,
        effect=found,
        forecast=replace(ahead, seconds=seconds_for(calls, pace, pilot)),
        power=question.power,
        variants=variants,
        disagreement=spread if pilot.graded else max(spread, found or 0),
        gate_margin=margin or None,
        rules=rules,
        pilot=pilot,
    )


def check_question(question: PlanOptions, distance: float, pilot: Pilot) -> None:
    asks_both = question.cases and question.effect is not None
    if asks_both or (not question.cases and distance < 1e-5):
        raise InputError("give either --effect POINTS (above 0) or --cases N, as in --effect 10")
    if question.disagreement is not None and not pilot.graded:
        if question.disagreement < (question.effect or 0) / 100:
            raise InputError("a gain needs that many cases to differ; raise --disagreement")


def seconds_for(calls: int, pace: CallOptions, pilot: Pilot) -> float | None:
    """Estimate the time, by the model or by the limit on requests, whichever is slower."""
    times = []
    if pilot.seconds_a_reply:
        times.append(pilot.seconds_a_reply * calls / pace.concurrency)
    if pace.rpm:
        times.append(pilot.requests_a_reply * calls / pace.rpm * 60)
    return max(times, default=None)


class PlanReport(Report):
    """The report that `plan` prints."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def to_dict(self) -> Json:
        plan, forecast = self._plan, self._plan.forecast
        return {
            "cases": plan.cases,
            "effect": plan.effect,
            "calls": forecast.calls,
            "cost": forecast.cost,
            "expected_calls": forecast.expected_calls,
            "expected_cost": forecast.expected_cost,
            "daily_calls": forecast.daily_calls,
            "days": forecast.days,
            "seconds": forecast.seconds,
            "power": plan.power,
            "variants": plan.variants,
            "disagreement": plan.disagreement,
            "graded": plan.pilot.graded,
            "gate_margin": plan.gate_margin,
            "stop_early": plan.rules.stop_early,
            "alpha": plan.rules.alpha,
            "pilot_pairs": plan.pilot.pairs,
            "unit": plan.pilot.unit,
        }

    def _rows(self) -> Iterable[Json]:
        return [self.to_dict()]

    def _blocks(self, full: bool) -> Blocks:
        plan = self._plan
        cases = count(plan.cases, "unit" if plan.pilot.unit else "case")
        size = f"{cases} ({count(plan.forecast.calls, 'call')})"
        if plan.effect is None:
            yield Text(f"{size} are too few to detect any difference.")
            return
        effect, chance = f"{round(plan.effect * 100, 1):g} points", f"{plan.power:.0%} of the time"
        if plan.gate_margin:
            gate = f"a gate of {plan.gate_margin * 100:g} points"
            yield Text(f"{size} pass {gate} {chance}, if the true gain is {effect}.")
        else:
            yield Text(f"{size} detect a difference of {effect} {chance}.")
        yield Text(assumptions(plan))
        yield Text(forecast_text(plan.forecast, "--pilot and --price"))


def assumptions(plan: Plan) -> str:
    spread = f"the prompts disagree on {plan.disagreement:.0%} of the cases"
    if plan.pilot.graded:
        spread = f"the mean squared difference is {plan.disagreement:.3g}"
    if plan.pilot.pairs:
        spread += f" (from a pilot of {count(plan.pilot.pairs, 'pair')})"
    variants = f"{count(plan.variants, 'variant')} against the baseline"
    return f"This assumes that {spread}, {variants} and alpha {plan.rules.alpha:g}."


def forecast_text(forecast: Forecast, pricing: str) -> str:
    """Describe a forecast. `pricing` names the flags that would give the cost."""
    calls = count(forecast.expected_calls, "call")
    if forecast.expected_calls < forecast.calls:
        calls = f"about {calls} (at most {forecast.calls:,})"
    if forecast.has_quota:
        calls += f": {count(forecast.days, 'day')} at {count(forecast.daily_calls, 'call')} a day"
    cost = f"unknown without {pricing}"
    if (amount := forecast.expected_cost) is not None:
        cost = f"about {amount:,.2f}" if amount >= 1 else f"about {amount:.6f}"
    time = f" Time: up to {duration(forecast.seconds)}." if forecast.seconds else ""
    return f"Expect {calls}. Cost: {cost}.{time}"


def outlook(experiment: Experiment) -> str:
    """Return what so many cases can show, for the line before a run."""
    rules = experiment.rules
    size = count(experiment.units, "unit" if rules.unit else "case")
    if not experiment.pairs:
        return size
    critical = rules.level(len(experiment.pairs), 1).critical(1)
    if rules.saves and rules.margin:
        needed = partial(cases_needed, 0, critical=critical, margin=rules.margin / 100)
        proof = f"to show an equal variant within {rules.margin:g} points takes about"
        often, seldom = needed(mean_square=0.2), needed(mean_square=0.05)
        cases = f"{often:,} cases if the two disagree on 20% of them, or {seldom:,} cases if on 5%"
        return f"{size}; {proof} {cases}"
    effect = smallest_effect(
        lambda gain: cases_needed(gain, ASSUMED_DISAGREEMENT, critical), experiment.units
    )
    if effect is None:
        return f"{size} cannot detect any difference"
    return f"{size} can detect a difference of about {effect * 100:.0f} points"
