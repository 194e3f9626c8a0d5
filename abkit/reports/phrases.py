"""The figures, sentences and small parts that all reports share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from abkit.analysis.contest import Contrast, Rate
from abkit.analysis.doubt import Ruling
from abkit.analysis.gates import Gate
from abkit.analysis.summary import RunSummary, VariantSummary
from abkit.base.records import known
from abkit.base.stats import TIE
from abkit.base.text import count
from abkit.reports.document import Bar, Block, Chart, Costs, Table, Text
from abkit.running.rules import Rules

TONES = {"better": "good", "worse": "bad"}
SHOWN = 3  # Examples of each kind.


class Estimate(Protocol):
    @property
    def difference(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


def percent(value: float | None) -> str:
    if value is None or not known(value):
        return "-"
    shown = f"{value:.1%}"
    return rounded(value)[0] if shown in ("0.0%", "100.0%") and TIE < value < 1 - TIE else shown


def rounded(*shares: float) -> list[str]:
    """Whole percents, with decimals wherever rounding would make unequal things look equal."""
    for decimals in range(6):
        shown = {share: f"{share:.{decimals}%}" for share in (*shares, 0.0, 1.0)}
        if len(set(shown.values())) == len({round(share, 9) for share in shown}):
            break
    return [shown[share] for share in shares]


def points(value: float) -> str:
    return f"{value * 100:+.1f}" if known(value) else "-"


def rate_span(rate: Rate) -> str:
    return f"{rate.low * 100:.1f} to {rate.high * 100:.1f}" if known(rate.low) else "-"


def point_span(c: Estimate) -> str:
    return f"{points(c.low)} to {points(c.high)}" if known(c.low) else "-"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def figure(value: float | None, form: str = ",.0f") -> str:
    return "unknown" if value is None else format(value, form)


def money(value: float | None) -> str:
    return figure(value, ",.2f" if abs(value or 0) >= 1 else ".6f")


def confidence(alpha: float) -> str:
    return f"{100 - alpha * 100:g}%"


def estimate(c: Estimate, p: float, alpha: float) -> str:
    interval = f"{confidence(alpha)} interval {point_span(c)}"
    return f"{points(c.difference)} points ({interval}, {p_value(p)})"


def claim(a: str, b: str, verdict: str, margin: float) -> str:
    return {
        "better": f"{b} is better than {a}",
        "worse": f"{b} is worse than {a}",
        "equivalent": f"{b} and {a} are equivalent, within {margin:g} points",
        "inconclusive": f"Inconclusive between {b} and {a}",
    }[verdict]


def plain_rates(name: str, verb: str, before: float, after: float) -> str:
    old, new = rounded(before, after)
    change = "as before" if old == new else f"{'up' if after > before else 'down'} from {old}"
    return f"{name} {verb} {new}, {change}."


def advised(text: str, keep: str, verdict: str, holds: Sequence[str], undecided: str) -> Text:
    """A verdict with what to do. A hold comes before the figures, which it puts in doubt."""
    if holds:
        action = f"{keep} for now. Hold: {'. Also: '.join(holds)}."
        return Text(action, "undecided", f"As scored: {text}")
    advice = {"better": "Ship it.", "inconclusive": undecided}.get(verdict, f"{keep}.")
    return Text(text, TONES.get(verdict, "undecided"), advice)


def bars(rulings: Iterable[Ruling]) -> list[Bar]:
    return [
        Bar(c.variant, c.difference, c.low, c.high, "held" if ruling.holds else c.verdict)
        for ruling in rulings
        if (c := ruling.contrast).verdict != "incomplete" and c.stopped != "dropped"
    ]


def tally(c: Contrast) -> str:
    t = "undefined (no spread)" if c.t is None else f"= {c.t:.2f}"
    return f"{c.variant} fixed {c.wins:,}, broke {c.losses:,}, tied {c.ties:,}; paired t {t}"


def rate_bars(rates: Iterable[tuple[str, Rate]]) -> list[Bar]:
    return [Bar(name, rate.mean, rate.low, rate.high) for name, rate in rates if known(rate.mean)]


def how_to_finish(run: RunSummary) -> str:
    return f"To finish it, repeat the run with --log {run.log}" if run.log else ""


def recording_notice(run: RunSummary) -> Iterator[Block]:
    if run.recorded:
        model = ", ".join(run.models) or "a real model"
        yield Text(f"Replaying a recording of {model}, made on {run.recorded[:10]}.", "aside")


def gate_texts(gates: list[Gate], incomplete: bool, contrasts: list[Contrast]) -> Iterator[Block]:
    for gate in gates:
        name = f"Gate ({gate.condition})"
        if incomplete:
            yield Text(f"{name} not passed: the run is incomplete.", "undecided")
        elif gate.failing:
            yield Text(f"{name} failed for {', '.join(gate.failing)}.", "bad")
        else:
            text = f"{name} passed."
            if gate.condition == "worse":
                drop = -min(contrast.worst_low for contrast in contrasts)
                missed = f" A drop of up to {drop * 100:.1f} points could have been missed."
                text += " The data rule out any drop." if drop <= 0 else missed
            yield Text(text, "good")


def run_notes(run: RunSummary) -> Iterator[Block]:
    """What went wrong in the run, or weakens it."""
    if run.stopped:
        yield Text(f"The run stopped: {run.stopped}.", "warning")
    for failure in run.failures[:SHOWN]:
        where = f"first at {failure.title}, {failure.variant}"
        yield Text(f"{count(failure.count, 'error')} ({where}): {failure.message}", "warning")
    for warning in run.warnings:
        yield Text(warning, "warning")


def savings(run: RunSummary, rules: Rules) -> Iterator[Block]:
    if rules.adaptive:
        how = "The race" if rules.pick_best else "Stopping early"
        saved = "would have saved" if run.calls.saved_in_replay else "saved"
        price = " The interval is widened to pay for it." if rules.stop_early else ""
        yield Text(
            f"{how} {saved} {run.calls.saved:,} of {count(run.calls.planned, 'call')}.{price}"
        )


def race(
    best: str | None,
    course: Mapping[str, list[tuple[float, float]]],
    contrasts: list[Contrast],
    rules: Rules,
) -> Iterator[Block]:
    if not best:
        return
    unit = "unit" if rules.unit else "case"
    ends = {name: line[-1] for name, line in course.items() if line}
    fates = {"dropped": "dropped", "futility": "gave up", "verdict": "decided"}
    stopped = (c for c in contrasts if c.stopped)
    fate = {c.variant: f"{fates[str(c.stopped)]} after {c.pairs + c.left_out:,}" for c in stopped}
    ranking = sorted(ends, key=lambda name: (name == best, ends[name]), reverse=True)
    yield Text("The race", "heading")
    yield Table(
        ["", "ended", "rank", f"{unit}s", rules.race_on or "score"],
        [
            [
                name,
                fate.get(
                    name, "finished" if name in {c.variant for c in contrasts} else "baseline"
                ),
            ]
            + [str(rank), f"{ends[name][0]:,.0f}", percent(ends[name][1])]
            for rank, name in enumerate(ranking, 1)
        ],
        words=2,
    )
    yield Text(
        f"{best} led at the end. That does not show that it beats the runner-up, and a winner's "
        "own score runs a little high.",
        "aside",
    )
    yield Chart("The course of the race", f"{unit}s run", "mean so far", list(course.items()))


def calls_made(run: RunSummary) -> str:
    dates = " to ".join(dict.fromkeys(run.reused_dates[:1] + run.reused_dates[-1:]))
    text = f"{count(run.calls.made, 'call')} made, {run.calls.reused:,} reused"
    return f"{text} from {dates}" if dates else text


def closing(run: RunSummary) -> Text:
    text, log = count(run.cases, "case"), f" Log: {run.log}" if run.log else ""
    if run.calls.reused and run.reused_dates and not run.recorded:
        text += f"; {calls_made(run)}"
    return Text(f"{text}. Add --details for the full report.{log}", "aside")


def footer(run: RunSummary, *facts: str) -> Text:
    parts = [
        count(run.cases, "case") + (f" in {run.units:,} units" if run.units < run.cases else "")
    ]
    parts[0] += f" from {run.source}" if run.source else ""
    parts += [*facts, count(run.repeats, "repeat")] if run.repeats > 1 else facts
    if run.date:  # Another tool's results have no calls to speak of.
        parts += [*run.models, run.date[:10], f"seed {run.seed}", calls_made(run)]
    return Text("; ".join(parts) + (f". Log: {run.log}" if run.log else "."), "aside")


def costs(variants: Iterable[VariantSummary], quality: str) -> Costs:
    spent = [(v.name, v.rate.mean, v.usage.served, v.usage.cost, v.usage.tokens) for v in variants]
    return Costs(spent, quality)
