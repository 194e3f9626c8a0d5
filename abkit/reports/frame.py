"""The parts that open and close the reports of both scripts."""

from collections.abc import Iterable, Sequence

from abkit.analysis.decision import Gate
from abkit.holds.decision import Result
from abkit.inputs.rules import Rules
from abkit.reports.document import Bar, Block, Blocks, Intervals, Table, Text
from abkit.reports.notes import warnings_of
from abkit.reports.phrases import SHOWN, percent
from abkit.scoring.table import on_check
from abkit.stats import known_mean
from abkit.text import count


def report_opening(result: Result, headlines: Iterable[Block]) -> Blocks:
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
        how = "The race" if result.rules.pick_best else "Stopping early"
        saved = "would have saved" if run.calls.saved_in_replay else "saved"
        yield Text(f"{how} {saved} {run.calls.saved:,} of {count(run.calls.planned, 'call')}.")


def models_of(result: Result) -> list[str]:
    """Those that were asked for."""
    return sorted({variant.model for variant in result.experiment.variants if variant.model})


def gate_name(gate: Gate, rules: Rules) -> str:
    """The gate, or the floor and what it is on."""
    if gate.floor is None:
        return gate.name
    return f"{gate.floor:g}% {'valid' if rules.min_score is None else 'score'}"


def gate_texts(result: Result, incomplete: bool) -> Blocks:
    """Write a line for each gate, with the loss that the cases could not rule out."""
    rules = result.rules
    loss = -100 * min((one.difference.worst_low for one in result.decisions), default=0)
    for gate in result.gates:
        name = f"Gate ({gate_name(gate, rules)})"
        if incomplete:
            yield Text(f"{name} not passed: the run is incomplete.", "undecided")
        elif gate.failing:
            text = f"{name} failed for {', '.join(gate.failing)}."
            if gate.name == "unproven" and loss >= rules.margin:
                text += f" These cases rule out only a loss of over {loss:.1f} points,"
                text += f" and --margin is {rules.margin:g}."
            yield Text(text, "bad")
        elif gate.name == "worse" and loss > 0:
            missed = f"A drop of up to {loss:.1f} points could have been missed."
            yield Text(f"{name} passed. {missed}", "good")
        else:
            yield Text(f"{name} passed.", "good")


def race(result: Result, best: str) -> Blocks:
    """Rank the variants of a race, by how far each came and by its score."""
    measure = on_check(result.rules.race_on)
    scores = {name: result.table.means(name, measure) for name in result.table.columns}
    endings = {decision.variant: decision.difference.stopped for decision in result.decisions}
    fates = {"dropped": "dropped", "futility": "gave up", "verdict": "decided", None: "finished"}
    rows = []
    for name in sorted(scores, key=lambda n: (n != best, -len(scores[n]), -sum(scores[n]))):
        score = percent(known_mean(scores[name]))
        rows.append([name, fates[endings.get(name)], f"{len(scores[name]):,}", score])
    yield Text("The race", "heading")
    header = ["", "ended", f"{result.rules.unit_noun}s", result.rules.race_on or "score"]
    yield Table(header, rows, words=2)
    lead = f"{best} led at the end. That does not show that it beats the runner-up"
    yield Text(f"{lead}, and a winner's own score runs a little high.", "aside")


def footer(result: Result, full: bool, facts: Sequence[str] = ()) -> Text:
    """Write the last line, which says what was run and where its log is."""
    experiment, run, path = result.experiment, result.run, result.table.store.path
    parts = [count(len(experiment.cases), "case")]
    if full:
        parts = [f"{parts[0]} from {experiment.source}" if experiment.source else parts[0], *facts]
        parts.append(count(experiment.repeats, "repeat"))
    if full and experiment.date:  # Another tool's results have no calls to speak of.
        parts += [*models_of(result), experiment.date[:10], f"seed {experiment.seed}"]
    if run.reused_dates and not experiment.past.recorded:
        dates = " to ".join(dict.fromkeys([run.reused_dates[0], run.reused_dates[-1]]))
        parts.append(
            f"{count(run.calls.made, 'call')} made, {run.calls.reused:,} reused from {dates}"
        )
    text = "; ".join(parts) + ("." if full else ". Add --details for the full report.")
    return Text(f"{text} Log: {path}" if path else text, "aside")


def difference_bars(result: Result) -> Intervals:
    """Of each comparison that has a verdict."""
    bars = []
    for decision in result.decisions:
        one = decision.difference
        if one.verdict != "incomplete" and not one.dropped:
            tone = "held" if decision.holds else one.verdict
            bars.append(Bar(one.variant, one.estimate, one.low, one.high, tone))
    return Intervals(bars, result.rules.margin / 100)
