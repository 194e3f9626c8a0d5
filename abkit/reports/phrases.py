"""The figures, sentences and small parts that all reports share."""

from collections.abc import Iterable, Sequence
from typing import Any

from abkit.analysis.pairing import Contrast, Rate
from abkit.analysis.result import Findings
from abkit.analysis.sensitivity import Sensitivity
from abkit.analysis.summary import RunSummary
from abkit.jsondata import known
from abkit.reports.document import Bar, Block, Blocks, Chart, Intervals, Table, Text
from abkit.stats import TIE
from abkit.text import count

TONES = {"better": "good", "worse": "bad"}
FATES = {"dropped": "dropped", "futility": "gave up", "verdict": "decided"}
SHOWN = 3  # Examples of each kind.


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


def point_span(c: Any) -> str:
    return f"{points(c.low)} to {points(c.high)}" if known(c.low) else "-"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def figure(value: float | None, form: str = ",.0f") -> str:
    return "unknown" if value is None else format(value, form)


def money(value: float | None) -> str:
    return figure(value, ",.2f" if abs(value or 0) >= 1 else ".6f")


def confidence(alpha: float) -> str:
    return f"{100 - alpha * 100:g}%"


def estimate(c: Any, p: float, alpha: float) -> str:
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


def bars(found: Findings | Sensitivity) -> Intervals:
    both = [(r.contrast, "held" if r.holds else r.contrast.verdict) for r in found.comparisons]
    kept = [(c, tone) for c, tone in both if c.verdict != "incomplete" and c.stopped != "dropped"]
    drawn = [Bar(c.variant, c.difference, c.low, c.high, tone) for c, tone in kept]
    return Intervals(drawn, found.rules.margin / 100)


def tally(c: Contrast) -> str:
    t = "undefined (no spread)" if c.t is None else f"= {c.t:.2f}"
    return f"{c.variant} fixed {c.wins:,}, broke {c.losses:,}, tied {c.ties:,}; paired t {t}"


def how_to_finish(run: RunSummary) -> str:
    return f"To finish it, repeat the run with --log {run.log}" if run.log else ""


def gate_texts(found: Any) -> Blocks:
    for gate in found.gates:
        name = f"Gate ({gate.condition})"
        if found.incomplete:
            yield Text(f"{name} not passed: the run is incomplete.", "undecided")
        elif gate.failing:
            yield Text(f"{name} failed for {', '.join(gate.failing)}.", "bad")
        elif gate.condition != "worse":
            yield Text(f"{name} passed.", "good")
        elif (drop := -min(ruling.contrast.worst_low for ruling in found.comparisons)) > 0:
            missed = f"A drop of up to {drop * 100:.1f} points could have been missed."
            yield Text(f"{name} passed. {missed}", "good")
        else:
            yield Text(f"{name} passed. The data rule out any drop.", "good")


def race(found: Findings | Sensitivity) -> Blocks:
    if not (best := found.best):
        return
    unit = "unit" if found.rules.unit else "case"
    ends = {name: line[-1] for name, line in found.course.items() if line}
    fates = dict.fromkeys(ends, "baseline")
    for c in (ruling.contrast for ruling in found.comparisons):
        ended = c.stopped and f"{FATES[c.stopped]} after {c.pairs + c.left_out:,}"
        fates[c.variant] = ended or "finished"
    ranks = enumerate(sorted(ends, key=lambda name: (name == best, ends[name]), reverse=True), 1)
    rows = [[v, fates[v], str(n), f"{ends[v][0]:,.0f}", percent(ends[v][1])] for n, v in ranks]
    yield Text("The race", "heading")
    yield Table(["", "ended", "rank", f"{unit}s", found.rules.race_on or "score"], rows, words=2)
    lead = f"{best} led at the end. That does not show that it beats the runner-up"
    yield Text(f"{lead}, and a winner's own score runs a little high.", "aside")
    yield Chart("The course of the race", f"{unit}s run", "mean so far", list(found.course.items()))


def opening(found: Findings | Sensitivity, headlines: Iterable[Block]) -> Blocks:
    """The verdicts and gates, what went wrong in the run or weakens it, and what a stop saved."""
    run, rules = found.run, found.rules
    if run.recorded:
        model = ", ".join(run.models) or "a real model"
        yield Text(f"Replaying a recording of {model}, made on {run.recorded[:10]}.", "aside")
    yield from headlines
    yield from gate_texts(found)
    if run.stopped:
        yield Text(f"The run stopped: {run.stopped}.", "warning")
    for failure in run.failures[:SHOWN]:
        where = f"first at {failure.title}, {failure.variant}"
        yield Text(f"{count(failure.count, 'error')} ({where}): {failure.message}", "warning")
    yield from (Text(warning, "warning") for warning in run.warnings)
    yield from race(found)
    if rules.adaptive:
        how = "The race" if rules.pick_best else "Stopping early"
        how += " would have saved" if run.calls.saved_in_replay else " saved"
        price = " The interval is widened to pay for it." if rules.stop_early else ""
        yield Text(f"{how} {run.calls.saved:,} of {count(run.calls.planned, 'call')}.{price}")


def calls_made(run: RunSummary) -> str:
    dates = " to ".join(dict.fromkeys(run.reused_dates[:1] + run.reused_dates[-1:]))
    text = f"{count(run.calls.made, 'call')} made, {run.calls.reused:,} reused"
    return f"{text} from {dates}" if dates else text


def closing(run: RunSummary) -> Text:
    text, log = count(run.cases, "case"), f" Log: {run.log}" if run.log else ""
    if run.calls.reused and run.reused_dates and not run.recorded:
        text += f"; {calls_made(run)}"
    return Text(f"{text}. Add --details for the full report.{log}", "aside")


def rate_bars(rates: Iterable[tuple[str, Rate]]) -> Intervals:
    return Intervals([Bar(name, r.mean, r.low, r.high) for name, r in rates if known(r.mean)])
