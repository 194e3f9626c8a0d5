"""The parts that open and close the reports of both scripts."""

from collections.abc import Iterable, Sequence

from abkit.analysis.decision import Gate
from abkit.analysis.pairing import Rate
from abkit.analysis.result import Result
from abkit.analysis.stopping import course_of
from abkit.inputs.rules import Rules
from abkit.reports.document import Bar, Block, Blocks, Chart, Intervals, Outlay, Table, Text
from abkit.reports.notes import warnings_of
from abkit.reports.phrases import SHOWN, percent
from abkit.stats import is_known
from abkit.text import count

FATES = {"dropped": "dropped", "futility": "gave up", "verdict": "decided"}


def opening(result: Result, headlines: Iterable[Block]) -> Blocks:
    """Give the gates and the verdicts, what weakens the run, and what a stop saved."""
    run = result.run
    if recorded := result.experiment.past.recorded:
        model = ", ".join(models_of(result)) or "a real model"
        yield Text(f"Replaying a recording of {model}, made on {recorded[:10]}.", "aside")
    yield from gate_texts(result, result.incomplete)
    yield from headlines
    if run.stopped:
        yield Text(f"The run stopped: {run.stopped}.", "warning")
    for error in run.errors[:SHOWN]:
        where = f"first at {error.case.title}, {error.variant}"
        yield Text(f"{count(error.count, 'error')} ({where}): {error.message}", "warning")
    for warning in warnings_of(result):
        yield Text(warning, "warning")
    if result.best:
        yield from race(result, result.best)
    if result.rules.adaptive:
        yield calls_saved(result)


def models_of(result: Result) -> list[str]:
    """Those that were asked for."""
    return sorted({variant.model for variant in result.experiment.variants if variant.model})


def gate_name(gate: Gate, rules: Rules) -> str:
    """The gate, or the floor and what it is on."""
    if gate.floor is None:
        return gate.name
    return f"{gate.floor:g}% {'valid' if rules.min_score is None else 'score'}"


def gate_texts(result: Result, incomplete: bool) -> Blocks:
    """A line for each gate."""
    for gate in result.gates:
        name = f"Gate ({gate_name(gate, result.rules)})"
        if incomplete:
            yield Text(f"{name} not passed: the run is incomplete.", "undecided")
        elif gate.failing:
            why = what_is_ruled_out(result) if gate.name == "unproven" else ""
            yield Text(f"{name} failed for {', '.join(gate.failing)}. {why}".strip(), "bad")
        elif gate.name == "worse":
            yield Text(f"{name} passed. {what_could_be_missed(result)}", "good")
        else:
            yield Text(f"{name} passed.", "good")


def what_could_be_missed(result: Result) -> str:
    drop = -min(decision.difference.worst_low for decision in result.decisions)
    if drop > 0:
        return f"A drop of up to {drop * 100:.1f} points could have been missed."
    return "The data rule out any drop."


def what_is_ruled_out(result: Result) -> str:
    loss, margin = -min(d.difference.worst_low for d in result.decisions) * 100, result.rules.margin
    if loss < margin:  # It failed for a hold.
        return ""
    return (
        f"These cases rule out only a loss of over {loss:.1f} points, and --margin is {margin:g}."
    )


def race(result: Result, best: str) -> Blocks:
    units, course = "units" if result.rules.unit else "cases", course_of(result.table)
    ends = {name: line[-1] for name, line in course.items() if line}
    fates = dict.fromkeys(ends, "baseline")
    for one in (decision.difference for decision in result.decisions):
        fates[one.variant] = "finished"
        if one.stopped:
            fates[one.variant] = f"{FATES[one.stopped]} after {one.pairs + one.left_out:,}"
    rows: list[list[str]] = []
    for name in sorted(ends, key=lambda name: (name == best, ends[name]), reverse=True):
        reached, score = ends[name]
        rows.append([name, fates[name], str(len(rows) + 1), f"{reached:,.0f}", percent(score)])
    yield Text("The race", "heading")
    yield Table(["", "ended", "rank", units, result.rules.race_on or "score"], rows, words=2)
    lead = f"{best} led at the end. That does not show that it beats the runner-up"
    yield Text(f"{lead}, and a winner's own score runs a little high.", "aside")
    yield Chart("The course of the race", f"{units} run", "mean so far", list(course.items()))


def calls_saved(result: Result) -> Text:
    calls, rules = result.run.calls, result.rules
    how = "The race" if rules.pick_best else "Stopping early"
    saved = "would have saved" if calls.saved_in_replay else "saved"
    price = " The interval is widened to pay for it." if rules.stop_early else ""
    return Text(f"{how} {saved} {calls.saved:,} of {count(calls.planned, 'call')}.{price}")


def difference_bars(result: Result) -> Intervals:
    """Of each comparison that has a verdict."""
    bars = []
    for decision in result.decisions:
        one = decision.difference
        if one.verdict != "incomplete" and not one.dropped:
            tone = "held" if decision.holds else one.verdict
            bars.append(Bar(one.variant, one.estimate, one.low, one.high, tone))
    return Intervals(bars, result.rules.margin / 100)


def rate_bars(rates: Iterable[tuple[str, Rate]]) -> Intervals:
    """Of each rate that is known."""
    return Intervals([Bar(name, r.mean, r.low, r.high) for name, r in rates if is_known(r.mean)])


def outlays(result: Result) -> list[Outlay]:
    """For the chart of cost against quality."""
    return [
        Outlay(one.name, one.rate.mean, one.usage.served, one.usage.tokens, one.usage.cost)
        for one in result.variants
    ]


def calls_made(result: Result) -> str:
    run = result.run
    dates = " to ".join(dict.fromkeys(run.reused_dates[:1] + run.reused_dates[-1:]))
    text = f"{count(run.calls.made, 'call')} made, {run.calls.reused:,} reused"
    return f"{text} from {dates}" if dates else text


def closing(result: Result, remark: str = "") -> Text:
    """The last line of a short report."""
    run, path = result.run, result.table.store.path
    parts = [remark or f"{count(len(result.table.cases), 'case')}."]
    if run.calls.reused and run.reused_dates and not result.experiment.past.recorded:
        parts = [remark, f"{count(len(result.table.cases), 'case')}; {calls_made(result)}."]
    parts.append("Add --details for the full report.")
    return Text(" ".join([*parts, f"Log: {path}"] if path else parts).strip(), "aside")


def footer(result: Result, facts: Sequence[str]) -> Text:
    """The last line of a full report."""
    experiment, path = result.experiment, result.table.store.path
    size = count(len(experiment.cases), "case")
    if experiment.units < len(experiment.cases):
        size += f" in {experiment.units:,} units"
    parts = [f"{size} from {experiment.source}" if experiment.source else size, *facts]
    if experiment.repeats > 1:
        parts.append(count(experiment.repeats, "repeat"))
    if experiment.date:  # Another tool's results have no calls to speak of.
        parts += [*models_of(result), experiment.date[:10], f"seed {experiment.seed}"]
        parts.append(calls_made(result))
    return Text("; ".join(parts) + (f". Log: {path}" if path else "."), "aside")
