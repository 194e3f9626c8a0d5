"""A plan, and what a run is about to take, in words."""

from collections.abc import Iterable
from functools import partial

from abkit.inputs.experiment import Experiment
from abkit.jsondata import Json
from abkit.plan import ASSUMED_DISAGREEMENT, Forecast, Plan
from abkit.reports.document import Blocks, Text
from abkit.reports.phrases import money
from abkit.reports.report import Report
from abkit.stats import cases_needed, smallest_effect
from abkit.text import count, duration


class PlanReport(Report):
    """What `plan` prints."""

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
    """`pricing` names the flags that would give the cost."""
    calls = count(forecast.expected_calls, "call")
    if forecast.expected_calls < forecast.calls:
        calls = f"about {calls} (at most {forecast.calls:,})"
    if forecast.has_quota:
        calls += f": {count(forecast.days, 'day')} at {count(forecast.daily_calls, 'call')} a day"
    cost = f"about {money(forecast.expected_cost)}"
    if forecast.expected_cost is None:
        cost = f"unknown without {pricing}"
    time = f" Time: up to {duration(forecast.seconds)}." if forecast.seconds else ""
    return f"Expect {calls}. Cost: {cost}.{time}"


def outlook(experiment: Experiment) -> str:
    """What so many cases can show, for the line before a run."""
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
