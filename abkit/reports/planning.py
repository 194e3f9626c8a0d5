"""A plan, and a history of runs, in words for people."""

from collections.abc import Iterator

from abkit.base.text import count, duration
from abkit.extras.imports.history import History
from abkit.extras.plan import Forecast, Plan
from abkit.reports import phrases as say
from abkit.reports.document import Block, Table, Text


def plan_report(plan: Plan) -> Iterator[Block]:
    size = (
        f"{count(plan.cases, 'unit' if plan.unit else 'case')} "
        f"({count(plan.forecast.calls, 'call')})"
    )
    if plan.effect is None:
        yield Text(f"{size} are too few to detect any difference.")
        return
    effect, chance = f"{round(plan.effect * 100, 1):g} points", f"{plan.power:.0%} of the time"
    if plan.gate_margin:
        gate = f"a gate of {plan.gate_margin * 100:g} points"
        yield Text(f"{size} pass {gate} {chance}, if the true gain is {effect}.")
    else:
        yield Text(f"{size} detect a difference of {effect} {chance}.")
    spread = f"the prompts disagree on {plan.disagreement:.0%} of the cases"
    if plan.graded:
        spread = f"the mean squared difference is {plan.disagreement:.3g}"
    source = f" (from a pilot of {count(plan.pilot_pairs, 'pair')})" if plan.pilot_pairs else ""
    variants = f"{count(plan.variants, 'variant')} against the baseline"
    yield Text(f"This assumes that {spread}{source}, {variants} and alpha {plan.alpha:g}.")
    yield Text(forecast_text(plan.forecast, "--pilot and --price"))


def forecast_text(forecast: Forecast, pricing: str) -> str:
    calls = count(forecast.expected_calls, "call")
    if forecast.expected_calls < forecast.calls:
        calls = f"about {calls} (at most {forecast.calls:,})"
    days = (
        f"{count(forecast.days, 'day')} on a quota of {forecast.daily_calls:,} a day (--max-calls)"
    )
    cost = f"about {say.money(forecast.expected_cost)}"
    cost = f"unknown without {pricing}" if forecast.expected_cost is None else cost
    time = f" Time: up to {duration(forecast.seconds)}." if forecast.seconds else ""
    return f"Expect {calls}: {days}. Cost: {cost}.{time}"


def history_report(history: History) -> Iterator[Block]:
    flips = [run for run in history.runs if run.flipped_from]
    for run in flips[-say.SHOWN :]:
        change = f"from {run.flipped_from} to {run.verdict} on {run.date[:10]}"
        yield Text(
            f"The verdict on {run.variant} flipped {change}.",
            say.TONES.get(run.verdict, "undecided"),
        )
    if not flips:
        yield Text("No verdict flipped between these runs. Give one log for its full report.")
    yield from say.gate_texts(
        history.gates, history.incomplete, [d.contrast for d in history.comparisons]
    )
    yield Table(
        ["date (UTC)", "variant", "verdict", "points", "interval", ""],
        [
            [run.date[:16].replace("T", " "), run.variant, run.verdict]
            + [say.points(run.difference), say.point_span(run), "flipped" * bool(run.flipped_from)]
            for run in history.runs
        ],
        words=3,
    )
    yield Text("To compare the variants of these runs case by case, add --pair.", "aside")
