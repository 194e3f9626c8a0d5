"""How many cases an experiment needs, and what a given number of them can find."""

from collections.abc import Iterator
from dataclasses import dataclass

from ab_console import count, duration
from ab_document import Block, Text
from ab_input import InputError, Json, check_number
from ab_report import money
from ab_stats import cases_needed, smallest_effect
from ab_verdict import Rules

__all__: list[str] = []

ASSUMED_DISAGREEMENT = 0.2


@dataclass(frozen=True)
class Question:
    effect: float | None = None  # In points.
    cases: int | None = None
    power: float = 0.8
    variants: int | None = None  # Not counting the baseline.
    disagreement: float | None = None
    concurrency: int = 4
    rpm: float | None = None

    def __post_init__(self) -> None:
        for name in ("power", "disagreement"):  # 80 and 0.8 both mean 80%.
            if 1 < (getattr(self, name) or 0) <= 100:
                object.__setattr__(self, name, getattr(self, name) / 100)
        check_number("--effect", self.effect, 0.0, 100)
        check_number("--cases", self.cases, 1)
        check_number("--power", self.power, 0.5, 0.999)
        check_number("--variants", self.variants, 1, 1000)
        check_number("--disagreement", self.disagreement, 0.0, 1)
        check_number("--concurrency", self.concurrency, 1)
        check_number("--rpm", self.rpm, 0.01)


def plan(question: Question, rules: Rules, pilot: Json | None = None) -> Json:
    """With a pilot's report, its disagreement, cost and latency replace the assumptions."""
    gate = rules.margin / 100 if rules.fail_if == "unproven" else 0.0
    effect = None if question.effect is None else question.effect / 100
    if effect is None and question.cases is None and gate:
        effect = 0.0
    if (effect is None) == (question.cases is None) or (
        effect is not None and effect + gate < 1e-5
    ):
        raise InputError("give either --effect POINTS (above 0) or --cases N, as in --effect 10")
    compared = [c for c in pilot["comparisons"] if c["pairs"]] if pilot else []
    if pilot and not compared:
        raise InputError("the pilot has no whole pair; finish it first")
    variants = question.variants or len(compared) or 1
    graded = any(c["graded"] for c in compared)
    spread = question.disagreement
    if spread is None:
        spread = max((c["mean_square"] for c in compared), default=ASSUMED_DISAGREEMENT)
    elif not graded and spread < (effect or 0):
        raise InputError("a gain needs that many cases to differ; raise --disagreement")
    critical = rules.level(variants, 1).critical(1)

    def needed(size: float) -> int:
        return cases_needed(size, spread, critical, question.power, graded, gate)

    cases = question.cases or needed(effect or 0)
    effect = smallest_effect(needed, cases) if effect is None else effect
    calls = cases * (variants + 1) * (pilot["repeats"] if pilot else 1)
    answer = {
        "cases": cases,
        "effect": effect,
        "calls": calls,
        "power": question.power,
        "variants": variants,
        "disagreement": spread if graded else max(spread, effect or 0),
        "graded": graded,
        "gate_margin": gate or None,
        "stop_early": rules.stop_early,
        "alpha": rules.alpha,
        "pilot_pairs": min(c["pairs"] for c in compared) if pilot else None,
    }
    return answer | forecast(calls, question, pilot)


def forecast(calls: int, question: Question, pilot: Json | None) -> Json:
    """A pilot's cost and time for each reply, its judging included, scaled to the full run."""
    sources = [*pilot["variants"], *filter(None, [pilot["judge"]])] if pilot else []
    replies = sum(variant["served"] for variant in pilot["variants"]) if pilot else 0

    def scaled(key: str) -> float | None:
        totals = [source[key] for source in sources]
        return None if not replies or None in totals else sum(totals) / replies * calls

    busy = scaled("seconds")
    times = [busy and busy / question.concurrency]
    times.append(question.rpm and (scaled("served") or calls) / question.rpm * 60)
    return {"cost": scaled("cost"), "seconds": max(filter(None, times), default=None)}


def outlook(cases: int, comparisons: int, rules: Rules) -> str:
    """What a run of this size can hope to find, for the line that comes before it."""
    detecting = Rules(alpha=rules.alpha, stop_early=rules.stop_early)
    effect = plan(Question(cases=cases, variants=max(1, comparisons)), detecting)["effect"]
    if effect is None:
        return f"{count(cases, 'case')} cannot detect any difference"
    return f"{count(cases, 'case')} can detect a difference of about {effect * 100:.0f} points"


def plan_report(data: Json) -> Iterator[Block]:
    size = f"{count(data['cases'], 'case')} ({count(data['calls'], 'call')})"
    if data["effect"] is None:
        yield Text(f"{size} are too few to detect any difference.")
        return
    effect, chance = (
        f"{round(data['effect'] * 100, 1):g} points",
        f"{data['power']:.0%} of the time",
    )
    if data["gate_margin"]:
        gate = f"a gate of {data['gate_margin'] * 100:g} points"
        yield Text(f"{size} pass {gate} {chance}, if the true gain is {effect}.")
    else:
        yield Text(f"{size} detect a difference of {effect} {chance}.")
    spread = f"the prompts disagree on {data['disagreement']:.0%} of the cases"
    if data["graded"]:
        spread = f"the mean squared difference is {data['disagreement']:.3g}"
    source = (
        f" (from a pilot of {count(data['pilot_pairs'], 'pair')})" if data["pilot_pairs"] else ""
    )
    early = " With --stop-early that is the most it takes." * data["stop_early"]
    variants = f"{count(data['variants'], 'variant')} against the baseline"
    yield Text(
        f"This assumes that {spread}{source}, {variants} and alpha {data['alpha']:g}.{early}"
    )
    if data["pilot_pairs"] or data["seconds"]:
        time = "unknown" if data["seconds"] is None else f"about {duration(data['seconds'])}"
        yield Text(f"Cost: {money(data['cost'])}. Time: {time}.")
