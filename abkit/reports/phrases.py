"""The figures and the short sentences that all reports share."""

from typing import Protocol

from abkit.analysis.difference import Rate
from abkit.reports.document import Text
from abkit.stats import TIE, is_known
from abkit.text import rounded

TONES = {"better": "good", "worse": "bad"}
SHOWN = 3  # Examples of each kind.


class Estimate(Protocol):
    """A difference with its interval."""

    @property
    def estimate(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...
    @property
    def p(self) -> float: ...


def percent(value: float | None) -> str:
    if value is None or not is_known(value):
        return "-"
    shown = f"{value:.1%}"
    return rounded(value)[0] if shown in ("0.0%", "100.0%") and TIE < value < 1 - TIE else shown


def points(value: float) -> str:
    return f"{value * 100:+.1f}" if is_known(value) else "-"


def rate_span(rate: Rate) -> str:
    return f"{rate.low * 100:.1f} to {rate.high * 100:.1f}" if is_known(rate.low) else "-"


def point_span(low: float, high: float) -> str:
    return f"{points(low)} to {points(high)}" if is_known(low) else "-"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def number_text(value: float | None, form: str = ",.0f") -> str:
    return "unknown" if value is None else format(value, form)


def money(value: float | None) -> str:
    return number_text(value, ",.2f" if abs(value or 0) >= 1 else ".6f")


def confidence(alpha: float) -> str:
    return f"{100 - alpha * 100:g}%"


def estimate_text(one: Estimate, alpha: float) -> str:
    interval = f"{confidence(alpha)} interval {point_span(one.low, one.high)}"
    return f"{points(one.estimate)} points ({interval}, {p_value(one.p)})"


def verdict_sentence(a: str, b: str, verdict: str, margin: float) -> str:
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


def advised(text: str, keep: str, verdict: str, undecided: str) -> Text:
    """A verdict with what to do."""
    advice = {"better": "Ship it.", "inconclusive": undecided}.get(verdict, f"{keep}.")
    return Text(text, TONES.get(verdict, "undecided"), advice)


def held_text(text: str, keep: str) -> Text:
    """What to do comes before the figures, which a hold puts in doubt."""
    return Text(f"No decision yet. {keep} for now.", "undecided", f"As scored: {text}")


def how_to_finish(log: object) -> str:
    return f"To finish it, repeat the run with --log {log}" if log else ""
